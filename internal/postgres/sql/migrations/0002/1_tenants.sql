-- Tenants' turns, and what limits keep between claims.

-- A tenant's place in the round of a lane. See functions/tenants.sql. A tenant may have several rows.
create table sexton.turn (
    due      timestamptz not null, -- when its turn may come; infinity while its TenantLimit holds it
    from_due timestamptz not null, -- where to enter its line
    from_seq bigint not null,
    rank     smallint not null,
    kind     text collate "C" not null,
    queue    text collate "C" not null,
    tenant   text collate "C" not null, -- empty for the tasks that have none
    held     text check (held in ('limit', 'rate'))
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
alter table sexton.turn replica identity full;
create index turn_by_lane on sexton.turn (kind, queue, rank, due, from_due, from_seq);
create index turn_by_tenant on sexton.turn (kind, tenant, queue, rank, due);

-- A row with a tenant, and no keys, says that a task has let go of a slot under that tenant's limit.
alter table sexton.freed add column tenant text collate "C";
create index running_by_tenant on sexton.running (kind, counted_tenant) where counted_tenant is not null;

-- pace is the microseconds for each token under which full_at was worked out, at taken_at. With
-- both, a claim under another rate can tell how many tokens were missing. Format 1 stored neither.
alter table sexton.bucket add column taken_at timestamptz not null default now(), add column pace bigint;

-- The like for one tenant. A bucket that is full needs no row.
create table sexton.tenant_bucket (
    full_at  timestamptz not null,
    taken_at timestamptz not null,
    pace     bigint not null,
    kind     text collate "C",
    tenant   text collate "C",
    primary key (kind, tenant)
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);
create index tenant_bucket_by_full_at on sexton.tenant_bucket (full_at);

-- A debounced task that has started, which keeps older ones from starting after it. See functions/debounce.sql.
create table sexton.debounce_start (
    seq      bigint,
    check_at timestamptz not null, -- when pruning next looks at it
    digest   bytea,                -- of its kind and key, so that erasing a key leaves nothing here
    primary key (digest, seq)
);
create index debounce_start_by_check_at on sexton.debounce_start (check_at);
