-- Workflows: steps, signals, children and undo.

-- A transaction cannot use an enum value that it has added, so views compare these as text.
alter type sexton.reason add value 'rescheduled';
alter type sexton.reason add value 'waiting';
alter type sexton.reason add value 'woken';
alter type sexton.reason add value 'parent_ended';

-- spawn is the number of the spawn row that a child or an undo belongs to, or 0 for a child whose parent was undone and is gone.
-- lineage holds the keys and tenants of the tasks that this one came from, so that erasing one of those finds it even when they are gone.
alter table sexton.task add column spawn bigint, add column lineage text[] collate "C";
-- waiting says that the task's last event was for a step that has to wait. A claim copies both columns to running.
alter table sexton.ready add column spawn bigint, add column waiting boolean;
alter table sexton.running add column spawn bigint, add column waiting boolean;

create sequence sexton.step_number;

-- One named part of a task's work. See store.Step.
create table sexton.step (
    seq          bigint,
    number       bigint not null,
    started_at   timestamptz not null,
    ended_at     timestamptz,
    until        timestamptz,
    attempt      integer not null,
    tries        integer not null,
    redo         integer,   -- a retry of the task that follows this attempt removes the step
    name         text collate "C",
    type         text not null,
    state        text not null,
    subject      text collate "C",
    result       bytea,
    error        text,
    joined       integer[], -- the children that a join found done, failed and canceled
    undo         jsonb,     -- a new_task, less its payload
    undo_payload bytea,
    primary key (seq, name)
);
-- For erasing an undo that has a key or a tenant which its task has not.
create index undo_by_key on sexton.step ((undo ->> 'key')) where undo ->> 'key' is not null;
create index undo_by_tenant on sexton.step ((undo ->> 'tenant')) where undo ->> 'tenant' is not null;

-- The tasks that one step added: the children of a spawn step, or the undo of a work step. They have the
-- step's number in task.spawn, and lie in a range of seqs, so that task needs no index for finding them.
create table sexton.spawn (
    number    bigint primary key,
    parent    bigint not null,
    first_seq bigint not null,
    last_seq  bigint not null,
    size      integer not null,
    done      integer not null default 0, -- these three leave out what is still in child_note
    failed    integer not null default 0,
    canceled  integer not null default 0,
    is_undo   boolean not null
) with (fillfactor = 90);
create index spawn_by_parent on sexton.spawn (parent, number);

-- A task whose undoing has begun. worker and token are set while a canceled attempt may still be running.
create table sexton.undoing (
    seq    bigint primary key,
    token  bigint,
    worker text collate "C"
);
create index undoing_by_worker on sexton.undoing (worker) where worker is not null;

create table sexton.task_signal (
    seq      bigint,
    number   bigint generated always as identity,
    at       timestamptz not null,
    place    integer, -- counts the task's signals, for their limit
    id       text collate "C",
    name     text collate "C" not null,
    value    bytea not null,
    actor    text,
    taken_by text collate "C",
    primary key (seq, number)
);
create unique index signal_by_id on sexton.task_signal (seq, id) where id is not null;
create index signal_untaken on sexton.task_signal (seq, name, number) where taken_by is null;

-- Notes are appended, and later read and removed by read_notes. Leaving one takes no lock and updates no
-- row, so it is safe in a host's transaction of any isolation level. See functions/workflow_notes.sql.

-- A task that may be able to go on: to wake, or to enqueue its next undo.
create table sexton.task_note (
    seq           bigint not null,
    children_left boolean not null default false -- it has failed or been canceled, and may still have children to cancel
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
alter table sexton.task_note replica identity full;
create index task_note_by_seq on sexton.task_note (seq);

-- n children of a spawn have ended in a state, or if n is negative, have been retried from it.
create table sexton.child_note (
    spawn bigint not null,
    n     integer not null,
    state sexton.state not null
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
alter table sexton.child_note replica identity full;
create index child_note_by_spawn on sexton.child_note (spawn);
