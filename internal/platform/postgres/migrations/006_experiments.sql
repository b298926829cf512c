-- +goose Up
CREATE TABLE experiments (
    run_id        text COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    -- A hash of the tenant, the namespace and the procedure's id.
    procedure_key bytea NOT NULL,
    -- So many of its cases, from the first on, are known to have receipts.
    done          integer NOT NULL DEFAULT 0
);
CREATE INDEX experiments_by_procedure ON experiments (procedure_key);

CREATE TABLE experiment_cases (
    run_id  text COLLATE "C" NOT NULL REFERENCES experiments ON DELETE CASCADE,
    -- From 1, in the order of admission.
    place   integer NOT NULL,
    case_id text NOT NULL,
    input   json NOT NULL,
    -- A hash of the procedure, the phase, the handler and the case with its input.
    -- It is the same in every experiment that would run this case alike.
    work_key bytea NOT NULL,
    PRIMARY KEY (run_id, place)
);

-- The child run of each arm of a case, whichever experiment started it.
CREATE TABLE experiment_arms (
    work_key bytea NOT NULL,
    arm      text NOT NULL,
    run_id   text COLLATE "C" NOT NULL UNIQUE REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (work_key, arm)
);
