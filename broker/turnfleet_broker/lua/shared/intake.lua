-- For scripts beside the intake, whose name is their hash tag.

local INTAKE = string.match(P, '{(.*)}')
