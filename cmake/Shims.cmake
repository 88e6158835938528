# The shims: one source, built for each libc. A shim links its libc alone, and never takes a sanitizer: it runs
# inside other people's programs.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    set(shim_options -mprfchw)
    set(musl_options -mtls-dialect=gnu2)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    set(shim_options -mbranch-protection=standard) # so that its frames are as well protected as the program's
    set(musl_options -mno-outline-atomics) # libgcc's atomics need glibc
else()
    message(FATAL_ERROR "mtrace runs on x86-64 and aarch64, and this is ${CMAKE_SYSTEM_PROCESSOR}")
endif()

function(add_shim name libc)
    sources_of(preload sources)
    list(FILTER sources EXCLUDE REGEX "/preload/libc/[a-z]+/")
    sources_of(preload/libc/${libc} of_libc)
    sources_of(lib/epilogues of_epilogues)
    add_library(${name} SHARED ${sources} ${of_libc} ${of_epilogues} lib/protocol/allocator_api.c lib/protocol/pool.c
        lib/protocol/settings.c lib/python/layout.c)
    set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden)
    target_compile_definitions(${name} PRIVATE PROCESSOR_NAME="${CMAKE_SYSTEM_PROCESSOR}")
    target_compile_options(${name} PRIVATE -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-free
        -fno-plt -fasynchronous-unwind-tables -fno-stack-protector -U_FORTIFY_SOURCE ${shim_options}
        -include ${PROJECT_SOURCE_DIR}/preload/libc/${libc}/versions.h)
    target_link_options(${name} PRIVATE LINKER:-z,now LINKER:-z,nodelete LINKER:-z,defs LINKER:--wrap=syscall)
endfunction()

add_shim(mtrace glibc)
# These two are empty from glibc 2.34 on, and before that hold functions that the shim needs.
target_link_libraries(mtrace PRIVATE -Wl,--push-state,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0 -Wl,--pop-state)

# Debian's musl-dev has musl beside glibc. The kernel's headers and libdw's serve both.
set(system ${CMAKE_SYSROOT}/usr)
set(musl_headers ${system}/include/${CMAKE_SYSTEM_PROCESSOR}-linux-musl)
if(EXISTS ${musl_headers} AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT MTRACE_SANITIZE)
    add_shim(mtrace-musl musl)
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include OUTPUT_VARIABLE own_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
    target_compile_options(mtrace-musl PRIVATE ${musl_options} -nostdinc "SHELL:-isystem ${musl_headers}" "SHELL:-isystem ${own_headers}"
        "SHELL:-idirafter ${system}/include" "SHELL:-idirafter ${system}/include/${CMAKE_LIBRARY_ARCHITECTURE}")
    # It names no libc, so that a child on glibc can load it too, and be told of the other shim.
    target_link_options(mtrace-musl PRIVATE -nostdlib LINKER:-z,undefs)
    target_link_libraries(mtrace-musl PRIVATE gcc)
    install(TARGETS mtrace-musl)
elseif(NOT MTRACE_SANITIZE AND NOT MTRACE_FUZZ)
    message(STATUS "libmtrace-musl.so is not built: it needs gcc, and the package musl-dev")
endif()
