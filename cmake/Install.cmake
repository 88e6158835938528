# What is installed, and the packages of it. Every path between its parts is relative.
include(CMakePackageConfigHelpers)
set(share ${CMAKE_INSTALL_DATADIR})
set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mtrace)

add_library(header INTERFACE)
set_target_properties(header PROPERTIES EXPORT_NAME mtrace)
set_target_properties(mtrace PROPERTIES EXPORT_NAME preload)
target_include_directories(header INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
install(TARGETS mtrace mtracer header EXPORT mtrace-targets)
install(TARGETS mtrace-collector DESTINATION ${collector_dir})
install(FILES include/mtrace.h TYPE INCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE NOTICE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

install(EXPORT mtrace-targets NAMESPACE mtrace:: DESTINATION ${cmake_dir})
write_basic_package_version_file(mtrace-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES packaging/mtrace-config.cmake ${PROJECT_BINARY_DIR}/mtrace-config-version.cmake
    DESTINATION ${cmake_dir})

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH includedir_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH libdir_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
string(REGEX REPLACE "/$" "" prefix_from_pkgconfig ${prefix_from_pkgconfig})
configure_file(packaging/mtrace.pc.in mtrace.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/mtrace.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES packaging/mtracer.bash DESTINATION ${share}/bash-completion/completions RENAME mtracer)
# Debian's zsh looks in the first under /usr, and in the second under /usr/local.
install(FILES packaging/_mtracer DESTINATION ${share}/zsh/vendor-completions)
install(FILES packaging/_mtracer DESTINATION ${share}/zsh/site-functions)

install(FILES packaging/libmtrace.7 DESTINATION ${CMAKE_INSTALL_MANDIR}/man7)
install(FILES packaging/mtrace_snapshot.3 DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
# mtracer writes its own page, which a cross build can do only through an emulator.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    add_custom_command(OUTPUT mtracer.1 COMMAND mtracer --manual > mtracer.1 DEPENDS mtracer)
    add_custom_target(manual ALL DEPENDS mtracer.1)
    install(FILES ${PROJECT_BINARY_DIR}/mtracer.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

# The loader finds a bare name in /usr/local/lib only through its cache.
install(CODE [[
    if(CMAKE_INSTALL_PREFIX STREQUAL "/usr/local" AND "$ENV{DESTDIR}" STREQUAL "")
        execute_process(COMMAND /sbin/ldconfig RESULT_VARIABLE failed ERROR_QUIET)
        if(failed)
            message(STATUS "Run ldconfig as root, so that LD_PRELOAD=libmtrace.so needs no path")
        endif()
    endif()
]])

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The mtrace project")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_FILE_NAME mtrace-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION "Records every allocation of a running program at little cost, and names the
call paths that grew. It also reads the files of Valgrind's massif.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_MTRACE_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/PackStatic.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
if(NOT CMAKE_CROSSCOMPILING)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
set(CPACK_DEBIAN_PACKAGE_DEPENDS libunwind8) # opened at run time, where no tool can see it
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()
include(CPack)
