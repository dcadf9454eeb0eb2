-- Recovery skips up to 32 numbers of each sequence in use, and pages show those numbers.
DO $$
DECLARE id record;
BEGIN
  FOR id IN
    SELECT attrelid::regclass::text AS owner, attname FROM pg_attribute WHERE attidentity <> ''
  LOOP
    EXECUTE format(
      'SELECT setval(%L, coalesce(max(%I), 0) + 1, false) FROM %s',
      pg_get_serial_sequence(id.owner, id.attname), id.attname, id.owner);
  END LOOP;
END $$;
