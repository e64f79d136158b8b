-- Columns without a default are added in the catalog alone, so no table is rewritten.
alter table sexton.task
    add column tenant text collate "C",
    add column parent text collate "C"; -- the ID of the task that spawned it, or that it undoes a step of

alter table sexton.ready
    add column bytes integer,          -- of the payload, or null if a claim has to look that up
    add column due_since timestamptz;  -- when it came due, if it has since been parked or put off to wait for its batch

alter table sexton.running
    add column batch bigint,                    -- the seq of the first task of its batch
    add column counted_tenant text collate "C"; -- its tenant, if it was claimed under a tenant limit

-- A task to be added. It runs at run_at, or else delay from now, or else now.
create type sexton.new_task as (
    id text, kind text, queue text, payload bytea, retention bigint, keep_id bigint, key text, tenant text, parent text,
    priority integer, meta jsonb, run_at timestamptz, delay bigint, debounce boolean, max_attempts integer, max_crashes integer);

-- Tasks to be added, as columns, which cost much less to send and to read than rows.
create type sexton.new_tasks as (
    -- The tasks' positions in the order of their IDs.
    by_id integer[],
    -- These have an element for each task, or are null if no task needs them.
    ids text[], payloads bytea[], keys text[], tenants text[], parents text[], metas text[], run_ats timestamptz[], delays bigint[],
    -- A shape is a set of options that many tasks share. shapes holds each task's, and the rest have an element for each shape.
    shapes integer[], kinds text[], queues text[], priorities integer[], debounces boolean[],
    attempt_budgets integer[], crash_budgets integer[], retentions bigint[], keep_ids bigint[]);
