/* tables.h: reads the tables of gperftools' tcmalloc, from 2.7 on, built for pages of 8 KiB. */
#pragma once
#include "heaps/slabs/slabs.h"

table_reader tcmalloc_read_tables;
