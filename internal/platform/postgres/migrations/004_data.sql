-- +goose Up

-- Bytes in the object store that nothing refers to: not yet, or no longer. A row is
-- written before its bytes, so that a crash leaves none that the sweep cannot find.
CREATE TABLE loose_blobs (
    name        text PRIMARY KEY,
    sweep_after timestamptz NOT NULL,
    -- The run that has yet to read the bytes. They stay until it ends.
    run_id      text UNIQUE
);

-- The trigger of a table whose column "blob" refers to bytes. The delay lets downloads finish.
-- +goose StatementBegin
CREATE FUNCTION loosen_blob() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO loose_blobs (name, sweep_after) VALUES (OLD.blob, now() + interval '15 minutes');
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TABLE objects (
    tenant       text NOT NULL,
    namespace    text NOT NULL,
    bucket       text NOT NULL,
    key          text COLLATE "C" NOT NULL,
    blob         text NOT NULL,
    size         bigint NOT NULL,
    sha256       text NOT NULL,
    content_type text NOT NULL,
    updated_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, namespace, bucket, key)
);
CREATE TRIGGER loosen_blob AFTER DELETE OR UPDATE OF blob ON objects FOR EACH ROW EXECUTE FUNCTION loosen_blob();

CREATE TABLE run_artifacts (
    run_id       text COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    name         text COLLATE "C" NOT NULL,
    id           text NOT NULL UNIQUE,
    blob         text NOT NULL,
    size         bigint NOT NULL,
    sha256       text NOT NULL,
    content_type text NOT NULL,
    updated_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run_id, name)
);
CREATE TRIGGER loosen_blob AFTER DELETE OR UPDATE OF blob ON run_artifacts FOR EACH ROW EXECUTE FUNCTION loosen_blob();

CREATE TABLE collections (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant     text NOT NULL,
    namespace  text NOT NULL,
    name       text COLLATE "C" NOT NULL,
    language   text NOT NULL,
    embedding  jsonb,
    -- Whether the model must be asked for these dimensions, which are not its own.
    shortened  boolean NOT NULL,
    dimensions integer,
    metric     text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant, namespace, name)
);

-- The next two tables stay empty. Each collection has a child of each, records_ID and
-- postings_ID, with its own indexes and statistics. Altering a parent alters them all.
CREATE TABLE records (
    id           text COLLATE "C" NOT NULL,
    number       bigserial,
    etag         text NOT NULL,
    -- The etag before the last write, which a conditional write reads back to check it.
    replaced     text,
    text         text NOT NULL,
    -- The metadata as it was spelled, and as filters see it.
    metadata     json NOT NULL,
    fields       jsonb NOT NULL,
    vector       real[],
    document_id  text COLLATE "C",
    chunk_start  integer,
    chunk_end    integer,
    object       jsonb,
    terms        tsvector NOT NULL,
    length       integer NOT NULL,
    updated_at   timestamptz NOT NULL DEFAULT now()
);

-- The inverted index. A posting repeats its record's length, so that BM25 reads nothing else.
CREATE TABLE postings (
    record    bigint NOT NULL,
    frequency integer NOT NULL,
    length    integer NOT NULL,
    term      text COLLATE "C" NOT NULL
);

-- A collection's totals are the sum of its rows. A writer folds the rows that no
-- other writer holds into its own, so there are few of them and nobody waits.
CREATE TABLE collection_tallies (
    collection_id bigint NOT NULL REFERENCES collections ON DELETE CASCADE,
    records       bigint NOT NULL,
    vectors       bigint NOT NULL,
    length        bigint NOT NULL
);
CREATE INDEX collection_tallies_by_collection ON collection_tallies (collection_id);

-- Keeps the postings and the tally of a collection, whose id is the argument, in step with its records.
-- +goose StatementBegin
CREATE FUNCTION index_records() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
DECLARE
    collection bigint := TG_ARGV[0];
    gone_records bigint := 0; gone_vectors bigint := 0; gone_length bigint := 0;
    new_records bigint := 0; new_vectors bigint := 0; new_length bigint := 0;
BEGIN
    IF TG_OP <> 'INSERT' THEN
        SELECT count(*), count(vector), coalesce(sum(length), 0) INTO gone_records, gone_vectors, gone_length FROM old_rows;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        SELECT count(*), count(vector), coalesce(sum(length), 0) INTO new_records, new_vectors, new_length FROM new_rows;
    END IF;
    IF gone_records + new_records = 0 THEN
        RETURN NULL;
    END IF;
    IF gone_length > 0 THEN
        EXECUTE format('DELETE FROM postings_%1$s WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM postings_%1$s WHERE term = t.lexeme COLLATE "C" AND record = r.number)
            FROM old_rows r, unnest(r.terms) t))', collection);
    END IF;
    IF new_length > 0 THEN
        EXECUTE format('INSERT INTO postings_%s (term, record, frequency, length)
            SELECT t.lexeme, r.number, cardinality(t.positions), r.length FROM new_rows r, unnest(r.terms) t
            ORDER BY t.lexeme COLLATE "C", r.number', collection);
    END IF;
    WITH folded AS (
        DELETE FROM collection_tallies WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM collection_tallies WHERE collection_id = collection FOR UPDATE SKIP LOCKED))
        RETURNING *)
    INSERT INTO collection_tallies
    SELECT collection, coalesce(sum(records), 0) + new_records - gone_records,
           coalesce(sum(vectors), 0) + new_vectors - gone_vectors, coalesce(sum(length), 0) + new_length - gone_length
    FROM folded;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- When the stored version of a document was accepted, so that a slower, older run does not undo a newer one.
CREATE TABLE ingested_documents (
    collection_id bigint NOT NULL REFERENCES collections ON DELETE CASCADE,
    id            text COLLATE "C" NOT NULL,
    accepted_at   timestamptz NOT NULL,
    PRIMARY KEY (collection_id, id)
);

CREATE TABLE edges (
    collection_id bigint NOT NULL REFERENCES collections ON DELETE CASCADE,
    source        text COLLATE "C" NOT NULL,
    type          text COLLATE "C" NOT NULL,
    target        text COLLATE "C" NOT NULL,
    metadata      json NOT NULL,
    PRIMARY KEY (collection_id, source, type, target)
);
CREATE INDEX edges_by_target ON edges (collection_id, target, type, source);

CREATE TABLE provider_qualifications (
    tenant        text NOT NULL,
    provider      text NOT NULL,
    qualification jsonb NOT NULL,
    PRIMARY KEY (tenant, provider)
);

-- Without pgvector, or the right to add it, vector search is an exact scan.
-- +goose StatementBegin
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') THEN
        CREATE EXTENSION IF NOT EXISTS vector;
    END IF;
EXCEPTION WHEN insufficient_privilege THEN NULL;
END $$;
-- +goose StatementEnd
