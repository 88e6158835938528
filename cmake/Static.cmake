# The two programs once more, linked statically, in the folder `static`. They are for the packages, and
# are built only when those are packed.
function(add_static_program name main)
    add_executable(${name}-static EXCLUDE_FROM_ALL ${main} lib/symbols/debuginfod_static.c)
    set_target_properties(${name}-static PROPERTIES OUTPUT_NAME ${name}
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
    # By file, as these targets would bring their shared libraries along.
    set(folders ${ARGN} scan heaps python epilogues remote patch symbols sources formats snapshot protocol base)
    add_dependencies(${name}-static ${folders})
    list(TRANSFORM folders REPLACE "(.+)" "$<TARGET_FILE:\\1>")
    target_link_libraries(${name}-static ${folders} ${capstone} event ncursesw tinfo dw elf iberty zstd z bz2 lzma lz4 xxhash m Threads::Threads)
    target_link_options(${name}-static PRIVATE -static-pie -s ${other_processors})
endfunction()

add_static_program(mtrace-collector collector/main.c collector)
add_static_program(mtracer cli/main.c cli report client)
add_custom_target(static DEPENDS mtrace-collector-static mtracer-static)
