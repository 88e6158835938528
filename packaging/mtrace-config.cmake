# mtrace::mtrace gives mtrace.h and links nothing. mtrace::mtracer and mtrace::preload are for tests:
#   add_test(NAME leaks COMMAND mtrace::mtracer run --leaks --fail-over 0 $<TARGET_FILE:app>)
include(${CMAKE_CURRENT_LIST_DIR}/mtrace-targets.cmake)
