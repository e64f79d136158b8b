-- Lanes, and the lines of tenants within them.

-- What ready.queue holds for a task.
create or replace function sexton.line(queue text, tenant text) returns text language sql immutable
    return queue;

-- The queue that a value of ready.queue belongs to.
create or replace function sexton.queue_of(line text) returns text language sql immutable
    return split_part(line, e'\t', 1);

-- The tenant that a value of ready.queue belongs to, or the empty string.
create or replace function sexton.tenant_of(line text) returns text language sql immutable
    return split_part(line, e'\t', 2);
