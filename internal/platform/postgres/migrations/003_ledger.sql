-- +goose Up
CREATE TABLE ledger_policies (
    tenant     text NOT NULL,
    id         text COLLATE "C" NOT NULL,
    terms      json NOT NULL,
    created_by json NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant, id)
);

CREATE TABLE ledger_contexts (
    tenant     text NOT NULL,
    id         text COLLATE "C" NOT NULL,
    terms      json NOT NULL,
    created_by json NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant, id)
);

CREATE TABLE ledger_procedures (
    number            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant            text NOT NULL,
    namespace         text NOT NULL,
    id                text COLLATE "C" NOT NULL,
    policy_id         text COLLATE "C" NOT NULL,
    context_id        text COLLATE "C" NOT NULL,
    baseline_revision text NOT NULL,
    instructions      text NOT NULL,
    instruction_bytes integer NOT NULL,
    source_refs       text[] NOT NULL,
    -- From 1, under a policy that has a family_size.
    family_place      bigint,
    created_by        json NOT NULL,
    created_at        timestamptz NOT NULL DEFAULT clock_timestamp(),

    -- The rest is what the receipts add up to. Replaying them gives it again.
    state               text NOT NULL DEFAULT 'Candidate',
    outcomes            json NOT NULL DEFAULT '{}',
    decisions           json NOT NULL DEFAULT '[]',
    qualification_count bigint NOT NULL DEFAULT 0,
    monitoring_count    bigint NOT NULL DEFAULT 0,
    unmeasured_count    bigint NOT NULL DEFAULT 0,
    budget_violations   bigint NOT NULL DEFAULT 0,
    failure_streak      bigint NOT NULL DEFAULT 0,
    held_at_trial       bigint,
    improvement_sum     float8 NOT NULL DEFAULT 0,
    utility_sum         float8 NOT NULL DEFAULT 0,
    gain                float8[] NOT NULL DEFAULT '{0,0,0,0,0,0,0,0}',
    futility            float8[] NOT NULL DEFAULT '{0,0,0,0,0,0,0,0}',
    drift               float8[] NOT NULL DEFAULT '{0,0,0,0,0,0,0,0}',
    lower_bound         float8,
    rank                float8 NOT NULL DEFAULT 0,

    UNIQUE (tenant, namespace, id),
    FOREIGN KEY (tenant, policy_id) REFERENCES ledger_policies,
    FOREIGN KEY (tenant, context_id) REFERENCES ledger_contexts
) WITH (fillfactor = 70); -- Room for an admission to update the row without touching an index.
CREATE INDEX ledger_procedures_by_rank
    ON ledger_procedures (tenant, namespace, policy_id, context_id, rank DESC, id, instruction_bytes) WHERE state = 'Active';
CREATE UNIQUE INDEX ledger_procedures_by_family
    ON ledger_procedures (tenant, namespace, policy_id, context_id, family_place) WHERE family_place IS NOT NULL;

CREATE TABLE ledger_receipts (
    -- No foreign key: its check would run for each row of a batch, the writer
    -- holds the procedure's lock, and a procedure cannot be deleted.
    procedure    bigint NOT NULL,
    sequence     bigint NOT NULL,
    -- The qualification trial's improvement, from which a decision's bound is found.
    improvement  float8,
    -- Hashes of the procedure with the case id, and with the evidence reference.
    case_key     bytea NOT NULL UNIQUE,
    evidence_key bytea NOT NULL,
    outcome      text NOT NULL,
    receipt      json NOT NULL,
    -- SHA-256 of the receipt's text.
    digest       bytea NOT NULL,
    PRIMARY KEY (procedure, sequence)
);
CREATE UNIQUE INDEX ledger_receipts_by_evidence ON ledger_receipts (evidence_key) WHERE outcome = 'accepted';
CREATE INDEX ledger_receipts_by_outcome ON ledger_receipts (procedure, outcome, sequence) WHERE outcome <> 'accepted';

-- +goose StatementBegin
CREATE FUNCTION ledger_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% on % is refused: the ledger is append-only', TG_OP, TG_TABLE_NAME
        USING ERRCODE = 'restrict_violation';
END
$$;
-- +goose StatementEnd

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_policies EXECUTE FUNCTION ledger_refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_contexts EXECUTE FUNCTION ledger_refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_receipts EXECUTE FUNCTION ledger_refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE OR UPDATE OF
    number, tenant, namespace, id, policy_id, context_id, baseline_revision, instructions, instruction_bytes,
    source_refs, family_place, created_by, created_at
    ON ledger_procedures EXECUTE FUNCTION ledger_refuse_change();
