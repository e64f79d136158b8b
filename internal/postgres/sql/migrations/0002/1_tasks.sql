-- Columns without a default are added in the catalog alone, so no table is rewritten.
alter table sexton.task
    add column tenant text collate "C",
    add column parent text collate "C"; -- the ID of the task that spawned it, or that it undoes a step of
