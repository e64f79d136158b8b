-- Stored schedules. See store.StoredSchedule.

create sequence sexton.schedule_version;

create table sexton.schedule (
    version    bigint not null,
    due        timestamptz,
    name       text collate "C" primary key,
    key        text collate "C",
    tenant     text collate "C",
    definition bytea,
    state      bytea
) with (autovacuum_vacuum_scale_factor = 0.05);
create index schedule_by_due on sexton.schedule (due, name) where due is not null;
create index schedule_by_key on sexton.schedule (key) where key is not null;
create index schedule_by_tenant on sexton.schedule (tenant) where tenant is not null;
