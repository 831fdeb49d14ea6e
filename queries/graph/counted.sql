-- A count with its noun: `1 op`, `1,200 ops`.
CREATE MACRO _counted(total, noun) AS
format('{:,} {}{}', total::BIGINT, noun, if(total = 1, '', 's'));
