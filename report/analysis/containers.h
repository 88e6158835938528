/* containers.h: finds the containers among a sheet's holders, so that each can be one row with all
 * that it keeps. */
#pragma once
#include "report/analysis/sheet.h"

/* By holder of a sheet that has been split: the holder whose row has its blocks. That leads through
 * the container to its elements. The caller frees them. */
uint32_t *containers_find(const struct sheet *sheet);
