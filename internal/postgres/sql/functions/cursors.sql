-- Cursors, which schedules and scans advance.

-- Reports whether a lease holds, and keeps it from changing hands until the transaction ends. No name is no fence.
-- A takeover locks the row for update, and so waits for this lock. A renewal does not.
create or replace function sexton.fenced(the_name text, the_token bigint) returns boolean language plpgsql as $$
begin
    if the_name = '' then
        return true;
    end if;
    perform from sexton.lease where name = the_name and token = the_token and expires_at > clock_timestamp() for key share;
    return found;
end $$;

-- Replaces a cursor's state if it still has the version given, and reports whether it did.
create or replace function sexton.advance(the_name text, the_version bigint, the_state bytea, keep bigint, fence text, fence_token bigint, raised jsonb)
returns boolean language plpgsql as $$
begin
    if not sexton.fenced(fence, fence_token) then
        return false;
    end if;
    if the_version = 0 then
        insert into sexton.cursor values (the_name, 1, the_state, clock_timestamp() + sexton.micros(keep)) on conflict do nothing;
    else
        update sexton.cursor set version = version + 1, state = the_state, expires_at = clock_timestamp() + sexton.micros(keep)
        where name = the_name and version = the_version;
    end if;
    if not found then
        return false;
    end if;
    insert into sexton.alert (type, kind, task_id, watch, key, error)
    select raised ->> 'Type', raised ->> 'Kind', raised ->> 'TaskID', raised ->> 'Watch', raised ->> 'Key', left(raised ->> 'Error', 1000)
    where raised ->> 'Type' <> '';
    return true;
end $$;
