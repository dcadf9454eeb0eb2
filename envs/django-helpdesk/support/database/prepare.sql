ALTER DATABASE template0 IS_TEMPLATE false;

DROP DATABASE template0;

DROP DATABASE postgres;

-- The search path puts these before the built-in functions, so SQL sees the app's clock.
CREATE SCHEMA clock;

DO $$
DECLARE name text;
BEGIN
  FOREACH name IN ARRAY '{now, clock_timestamp, statement_timestamp, transaction_timestamp}'::text[]
  LOOP
    EXECUTE format(
      'CREATE FUNCTION clock.%1$s() RETURNS timestamptz LANGUAGE sql RETURN pg_catalog.%1$s()
        + make_interval(secs => coalesce(current_setting(%2$L, true)::float8, 0))',
      name, 'clock.offset_seconds');
  END LOOP;
END $$;
