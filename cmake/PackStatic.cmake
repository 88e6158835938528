# CPack runs this on the files that it is about to pack. The tarball gets the static programs.
# So does the .deb of a cross build, since dpkg knows only this processor's libraries.
if(CPACK_GENERATOR STREQUAL "TGZ" OR NOT CPACK_DEBIAN_PACKAGE_SHLIBDEPS)
    execute_process(COMMAND ${CMAKE_COMMAND} --build ${CPACK_MTRACE_BUILD} --target static --parallel 2
        OUTPUT_VARIABLE output ERROR_VARIABLE output RESULT_VARIABLE failed)
    if(failed)
        message(FATAL_ERROR "${output}")
    endif()
    foreach(name mtracer mtrace-collector)
        file(GLOB_RECURSE packed ${CPACK_TEMPORARY_DIRECTORY}/*/${name})
        list(FILTER packed EXCLUDE REGEX "/bash-completion/")
        get_filename_component(folder ${packed} DIRECTORY)
        file(REMOVE ${packed})
        file(COPY ${CPACK_MTRACE_BUILD}/static/${name} DESTINATION ${folder})
    endforeach()
endif()
