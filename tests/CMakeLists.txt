if(MTRACE_FUZZ)
    file(GLOB targets CONFIGURE_DEPENDS fuzz/*.c)
    foreach(source ${targets})
        get_filename_component(name ${source} NAME_WE)
        add_executable(fuzz_${name} ${source})
        target_link_libraries(fuzz_${name} collector cli report -fsanitize=fuzzer)
    endforeach()
    return()
endif()

need_library(cmocka cmocka.h libcmocka-dev)
add_compile_options(-Wno-deprecated-declarations) # cmocka 2 has renamed assertions that cmocka 1 must still find

# Both ends of the rings in one program, built again under ThreadSanitizer.
sources_of(lib/base base_files)
sources_of(collector/model model_files)
sources_of(collector/process/runtimes runtime_files)
set(ring_files collector/ingest/merge.c collector/ingest/ring_reader.c collector/process/process.c
    collector/ingest/interpreted_stacks.c
    collector/process/module_files.c lib/remote/dump.c lib/remote/remote.c lib/protocol/pool.c
    lib/formats/event_codec.c lib/snapshot/histogram.c lib/snapshot/kinds.c lib/snapshot/languages.c lib/snapshot/messages.c
    lib/snapshot/snapshot.c lib/symbols/elf_file.c preload/shim.c preload/hooks/track.c preload/record/owned_ranges.c
    preload/record/recorder.c preload/record/recorders.c preload/record/sampler.c
    preload/record/stack_ids.c preload/unwind/stack_cache.c)
list(TRANSFORM ring_files PREPEND ${PROJECT_SOURCE_DIR}/)
add_library(rings_under_tsan STATIC ${base_files} ${model_files} ${runtime_files} ${ring_files})
target_compile_options(rings_under_tsan PUBLIC -fsanitize=thread -ffunction-sections)
target_link_options(rings_under_tsan PUBLIC LINKER:--gc-sections) # of what needs the other folders
target_link_libraries(rings_under_tsan PUBLIC m ${elf} ${lzma} Threads::Threads -fsanitize=thread)

file(GLOB units CONFIGURE_DEPENDS unit/*.c)
foreach(source ${units})
    get_filename_component(name ${source} NAME_WE)
    add_executable(test_${name} ${source})
    if(name STREQUAL "ring")
        target_link_libraries(test_ring rings_under_tsan ${cmocka})
        # ThreadSanitizer's address layout cannot take the randomisation of recent kernels.
        add_test(NAME ring COMMAND setarch ${CMAKE_SYSTEM_PROCESSOR} -R $<TARGET_FILE:test_ring>)
    else()
        target_link_libraries(test_${name} collector report ${cmocka})
        add_test(NAME ${name} COMMAND test_${name})
    endif()
endforeach()
target_sources(test_cfi PRIVATE ${PROJECT_SOURCE_DIR}/preload/unwind/cfi.c)
target_sources(test_stack_cache PRIVATE ${PROJECT_SOURCE_DIR}/preload/unwind/stack_cache.c)
