cmake_minimum_required(VERSION 3.20)
project(mtrace VERSION 0.2.0 LANGUAGES C DESCRIPTION "A live heap tracer for Linux")
include(GNUInstallDirs)

option(MTRACE_WERROR "Treat warnings as errors" OFF)
option(MTRACE_TESTS "Build the unit tests" OFF)
option(MTRACE_SANITIZE "Build the collector and mtracer under ASan and UBSan" OFF)
option(MTRACE_FUZZ "Build the libFuzzer targets; needs clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The programs find one another by relative paths, so an installation can be moved.
set(collector_dir ${CMAKE_INSTALL_LIBEXECDIR}/mtrace)
file(RELATIVE_PATH collector_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/mtrace)
file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/lib)
add_compile_definitions(_GNU_SOURCE MTRACE_VERSION="${PROJECT_VERSION}"
    COLLECTOR_FROM_LIBDIR="${collector_from_libdir}" LIBDIR_FROM_BINDIR="${libdir_from_bindir}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2 -Wno-format-nonliteral
    -Wno-missing-field-initializers $<$<BOOL:${MTRACE_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed LINKER:--build-id)
# Assertions are for the test builds alone, whatever the build type: one would end a traced program.
add_compile_options($<IF:$<OR:$<BOOL:${MTRACE_TESTS}>,$<BOOL:${MTRACE_FUZZ}>>,-UNDEBUG,-DNDEBUG>)

# A library and a collector that disagree on the shared memory would hang the program.
file(GLOB protocol_files CONFIGURE_DEPENDS lib/protocol/*.[ch])
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${protocol_files})
foreach(path ${protocol_files})
    file(READ ${path} text)
    string(SHA1 protocol_hash "${protocol_hash}${text}")
endforeach()
string(SUBSTRING ${protocol_hash} 0 8 protocol_hash)
set_source_files_properties(preload/process/launch.c collector/main.c lib/client/attach/outside.c PROPERTIES
    COMPILE_DEFINITIONS PROTOCOL_ID="protocol-${protocol_hash}")

# The C files of a folder and its subfolders. NAME_PROCESSOR.c is built for that processor alone.
# Any processor that has no such file gets NAME_stub.c in its place.
function(sources_of folder result)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
    foreach(path ${files})
        if(path MATCHES "_(x86_64|aarch64)\\.c$")
            if(NOT CMAKE_MATCH_1 STREQUAL CMAKE_SYSTEM_PROCESSOR)
                list(REMOVE_ITEM files ${path})
            endif()
        elseif(path MATCHES "^(.*)_stub\\.c$")
            if(EXISTS ${CMAKE_MATCH_1}_${CMAKE_SYSTEM_PROCESSOR}.c)
                list(REMOVE_ITEM files ${path})
            endif()
        endif()
    endforeach()
    set(${result} ${files} PARENT_SCOPE)
endfunction()

include(cmake/Shims.cmake)
include(cmake/Libraries.cmake)
find_package(Threads REQUIRED)

add_library(tool_options INTERFACE)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    target_compile_options(tool_options INTERFACE -mpopcnt)
endif()
if(MTRACE_SANITIZE OR MTRACE_FUZZ)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(tool_options INTERFACE ${sanitizers} $<$<BOOL:${MTRACE_FUZZ}>:-fsanitize=fuzzer-no-link>)
    target_link_options(tool_options INTERFACE ${sanitizers})
endif()

# A folder's library has the last part of its path for a name.
function(add_folder path)
    get_filename_component(name ${path} NAME)
    sources_of(${path} files)
    list(FILTER files EXCLUDE REGEX "(/main|_static)\\.c$")
    add_library(${name} STATIC ${files})
    target_link_libraries(${name} PUBLIC tool_options ${ARGN})
endfunction()

add_folder(lib/base m Threads::Threads)
add_folder(lib/protocol base)
add_folder(lib/snapshot base ${iberty})
add_folder(lib/formats snapshot ${zstd} ${z} ${bz2} ${lzma} ${lz4})
add_folder(lib/sources formats)
add_folder(lib/symbols formats ${dw} ${elf} ${CMAKE_DL_LIBS})
add_folder(lib/patch symbols protocol ${capstone})
target_link_options(patch INTERFACE ${other_processors})
add_folder(lib/remote formats ${elf})
add_folder(lib/python)
add_folder(lib/epilogues)
add_folder(lib/heaps remote symbols python)
add_folder(lib/scan heaps epilogues)
add_folder(lib/client scan patch sources epilogues)
add_folder(report heaps sources)
add_folder(collector scan patch sources)
add_folder(cli report client ${event} ${ncursesw} $<$<BOOL:${tinfo}>:${tinfo}>)

set(page ${PROJECT_BINARY_DIR}/page.html)
file(GLOB web_files CONFIGURE_DEPENDS report/web/*.js report/web/page.*)
add_custom_command(OUTPUT ${page} DEPENDS ${web_files} cmake/BundlePage.cmake VERBATIM
    COMMAND ${CMAKE_COMMAND} -DWEB=${PROJECT_SOURCE_DIR}/report/web -DOUTPUT=${page}
        -P ${PROJECT_SOURCE_DIR}/cmake/BundlePage.cmake)
set_source_files_properties(report/html/html.c PROPERTIES OBJECT_DEPENDS ${page}
    COMPILE_DEFINITIONS HTML_TEMPLATE_FILE="${page}")

add_executable(mtrace-collector collector/main.c)
target_link_libraries(mtrace-collector collector)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT MTRACE_SANITIZE)
    set_target_properties(collector mtrace-collector PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()
add_executable(mtracer cli/main.c)
target_link_libraries(mtracer cli)

include(cmake/Static.cmake)
include(cmake/Install.cmake)

if(MTRACE_TESTS OR MTRACE_FUZZ)
    enable_testing()
    add_subdirectory(tests)
endif()
