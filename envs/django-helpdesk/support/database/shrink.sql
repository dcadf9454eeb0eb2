DELETE FROM pg_collation WHERE collprovider = 'i';

DELETE FROM pg_description;

DELETE FROM pg_statistic;

DROP SCHEMA information_schema CASCADE;

VACUUM (FULL, FREEZE);
