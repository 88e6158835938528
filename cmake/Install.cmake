install(TARGETS mtrace mtracer)
install(TARGETS mtrace-collector DESTINATION ${collector_dir})
install(FILES README.md LICENSE NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/docs)
