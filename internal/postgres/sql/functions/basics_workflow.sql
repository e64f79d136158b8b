-- What other functions and views may know of workflows.

-- The due time of a task that waits with no time limit. It is the last that the code of format 1 can read and write.
create or replace function sexton.never() returns timestamptz language sql immutable
    return timestamptz '9999-12-31 23:59:59.999999+00';

-- Each spawn with its children counted by the state in which they last ended. The rest of its size are open.
create or replace view sexton.spawn_state as
select s.number, s.parent, s.first_seq, s.last_seq, s.size, s.is_undo,
    s.done + n.done as done, s.failed + n.failed as failed, s.canceled + n.canceled as canceled
from sexton.spawn s, lateral (
    select coalesce(sum(n) filter (where state = 'done'), 0)::integer as done,
        coalesce(sum(n) filter (where state = 'failed'), 0)::integer as failed,
        coalesce(sum(n) filter (where state = 'canceled'), 0)::integer as canceled
    from sexton.child_note where spawn = s.number) n;
