/* columns_x86_64.h: DWARF's numbers for the registers that a walk needs. */
#pragma once

enum { COLUMN_BP = 6, COLUMN_SP = 7, COLUMN_RETURN = 16 };
