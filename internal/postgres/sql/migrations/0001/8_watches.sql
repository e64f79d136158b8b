-- Cursors and incidents.

-- Reports whether a lease holds, and keeps it from changing hands until the transaction ends. No name is no fence.
create function sexton.fenced(the_name text, the_token bigint) returns boolean language plpgsql as $$
begin
    if the_name = '' then
        return true;
    end if;
    perform from sexton.lease where name = the_name and token = the_token and expires_at > clock_timestamp() for share;
    return found;
end $$;

-- Replaces a cursor's state if it still has the version given, and reports whether it did.
create function sexton.advance(the_name text, the_version bigint, the_state bytea, keep bigint, fence text, fence_token bigint, raised jsonb)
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

-- The state of a task as far as an incident cares: running counts as pending, and pruned as done.
create function sexton.standing(task_id text) returns sexton.state language plpgsql stable as $$
begin
    return coalesce((
        select coalesce((select state from sexton.event where seq = t.seq order by step desc limit 1), 'pending')
        from sexton.task t where t.id = task_id and t.payload is not null), 'done');
end $$;

-- Returns the positions of the findings whose tasks are to be enqueued, or null if the fence does not hold.
create function sexton.open_incidents(the_watch text, keys text[], task_ids text[], payloads bytea[],
    the_budget integer, read_at timestamptz, reopen boolean, fence text, fence_token bigint
) returns integer[] language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    picks  integer[] := '{}';
    opened integer := 0;
    known  sexton.incident;
    i      integer;
begin
    if not sexton.fenced(fence, fence_token) then
        return null;
    end if;
    -- In the order of the keys, so that two scans that meet do not deadlock.
    for i in select n from unnest(keys) with ordinality k(key, n) order by key collate "C" loop
        insert into sexton.incident as old (opened_at, seen_at, calls, budget, watch, key, status, task_id, payload)
        values (moment, moment, 0, the_budget, the_watch, keys[i], 'open', task_ids[i], payloads[i])
        on conflict (watch, key) do update set seen_at = greatest(old.seen_at, moment)
        returning * into known;

        if known.task_id = task_ids[i] then
            opened := opened + 1;
        elsif reopen and sexton.standing(known.task_id) <> 'pending' or known.status = 'resolved' and known.ended_at <= read_at then
            update sexton.incident set status = 'open', ended_at = null, task_id = task_ids[i], payload = payloads[i],
                opened_at = moment, calls = 0, budget = the_budget
            where watch = the_watch and key = keys[i];
            opened := opened + 1;
        elsif known.status = 'compensated' and known.ended_at <= read_at then
            update sexton.incident set status = 'open', ended_at = null, task_id = task_ids[i], payload = payloads[i]
            where watch = the_watch and key = keys[i];
        else
            continue;
        end if;
        picks := picks || i;
    end loop;
    insert into sexton.tally (n, kind, queue, was, state, reason) select opened, the_watch, '', '', '', 'opened' where opened > 0;
    return picks;
end $$;

-- Returns 'lost' if the hold is gone or the budget is spent, 'unknown' if the task is not the incident's, or else 'ok'.
create function sexton.step_incident(the_watch text, the_key text, the_seq bigint, the_token bigint, step text, message text)
returns text language plpgsql as $$
declare
    known sexton.incident;
begin
    perform from sexton.running where seq = the_seq and token = the_token for key share;
    if not found then
        return 'lost';
    end if;
    select * into known from sexton.incident
    where watch = the_watch and key = the_key and task_id = (select id from sexton.task where seq = the_seq) for update;
    if not found then
        return 'unknown';
    end if;

    if known.status <> 'abandoned' then
        case step
            when 'begin' then
                known.status := 'open';
            when 'resolve' then
                known.status := 'resolved';
            when 'call' then
                if known.calls >= known.budget then
                    return 'lost';
                end if;
                known.calls := known.calls + 1;
            when 'abandon' then
                known.status := 'abandoned';
                insert into sexton.alert (type, task_id, watch, key, error)
                values ('incident_abandoned', known.task_id, the_watch, the_key, left(message, 1000));
                insert into sexton.tally (n, kind, queue, was, state, reason) values (1, the_watch, '', '', '', 'abandoned');
        end case;
    end if;
    update sexton.incident set status = known.status, calls = known.calls, ended_at = null
    where watch = the_watch and key = the_key and (status, calls, ended_at) is distinct from (known.status, known.calls, null);
    return 'ok';
end $$;

-- Each end is stamped after the task was seen to have ended. A row that is read after that
-- stamp therefore shows whatever the task committed. Locked incidents are left for the next review.
create function sexton.review_incidents(the_watch text, forget timestamptz) returns timestamptz language plpgsql as $$
begin
    update sexton.incident set ended_at = clock_timestamp(), status = case
        when status <> 'open' then status
        when sexton.standing(task_id) = 'done' then 'compensated'
        else 'halted' end
    where ctid = any (array(
        select ctid from sexton.incident
        where watch = the_watch and ended_at is null and sexton.standing(task_id) <> 'pending' for update skip locked));

    delete from sexton.incident where ctid = any (array(
        select ctid from sexton.incident
        where watch = the_watch and ended_at <= forget and seen_at < forget and sexton.standing(task_id) <> 'pending'
        for update skip locked));
    return clock_timestamp();
end $$;
