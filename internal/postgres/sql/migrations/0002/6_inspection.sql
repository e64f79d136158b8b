-- What is kept only for those who read it.

-- When the latest of the counted changes happened. It is null if that was before this column existed.
alter table sexton.total add column last_at timestamptz;

-- The latest workers that were lost. See store.Fleet.Lost.
create table sexton.lost_worker (
    id         text collate "C" primary key,
    lease      bigint not null,
    started_at timestamptz not null,
    seen_at    timestamptz not null,
    kinds      text[] not null,
    terms      jsonb not null,
    load       jsonb -- an array of store.Load
);
