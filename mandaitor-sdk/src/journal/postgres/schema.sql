-- Several processes may run this at once. The lock lasts until the transaction ends, so they take
-- turns.
SELECT pg_advisory_xact_lock(7881691233372825711);

CREATE TABLE IF NOT EXISTS mandaitor_journal_format (format integer PRIMARY KEY);
INSERT INTO mandaitor_journal_format SELECT 1 WHERE NOT EXISTS (SELECT FROM mandaitor_journal_format);

CREATE TABLE IF NOT EXISTS mandaitor_journal (
    id text PRIMARY KEY,
    version text NOT NULL,
    execution_ids text[] NOT NULL,
    -- The earliest closing time of an attempt or a subscription, in seconds since 1970. It is NULL
    -- while the intent is open.
    closed_at bigint,
    -- Not jsonb, which refuses a NUL in a string and respells numbers.
    intent text NOT NULL
);
CREATE INDEX IF NOT EXISTS mandaitor_journal_by_end ON mandaitor_journal (closed_at);
CREATE INDEX IF NOT EXISTS mandaitor_journal_by_execution ON mandaitor_journal
    USING gin (execution_ids) WITH (fastupdate = off);

-- Supabase gives these roles of its web API every right on a new table.
DO $$
DECLARE
    web_role name;
BEGIN
    FOR web_role IN SELECT rolname FROM pg_roles WHERE rolname IN ('anon', 'authenticated') LOOP
        EXECUTE format('REVOKE ALL ON mandaitor_journal, mandaitor_journal_format FROM %I', web_role);
    END LOOP;
END $$;
