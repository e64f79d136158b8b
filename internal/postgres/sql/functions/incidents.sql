-- Opening incidents, moving them on, and noting their ends. Each function locks
-- incidents in the order of their keys, so that calls which meet do not deadlock.

-- Pairs a watch with each key, in the order of the keys. A join with this probes the primary key for each. Given
-- "watch = ... and key = any (...)", a planner that takes the table for small would walk the whole watch.
create or replace function sexton.incident_keys(the_watch text, keys text[]) returns table (watch text, key text) language plpgsql rows 10 as $$
begin
    return query select distinct the_watch, k collate "C" from unnest(keys) k order by 2;
end $$;

-- Carries out store.OpenIncidentsRequest but for the tasks. It returns the positions
-- of the findings whose tasks are to be enqueued, or null if the fence does not hold.
-- ends_noted says that the tasks have the kind and key for which note_incident_ends is called.
create or replace function sexton.record_findings(
    the_watch text, keys text[], task_ids text[], payloads bytea[], the_budget integer, read_at timestamptz, seen_within bigint,
    ends_noted boolean, fence text, fence_token bigint, reopen boolean, if_task text, if_status text, who text, why text
) returns integer[] language plpgsql as $$
declare
    moment    timestamptz := clock_timestamp();
    positions integer[]; -- of the findings that change anything, in the order of their keys
    ended     text[];    -- the keys whose incident may give way to a new one
    opened    integer[]; -- these three hold positions too
    resumed   integer[];
    recurring integer[];
begin
    if not sexton.fenced(fence, fence_token) then
        return null;
    end if;

    -- While a backlog lasts, most rows are found again with their task still waiting. Those cost one read, and no write.
    select array_agg(n order by keys[n] collate "C"), array_agg(i.key) filter (where i.key is not null and reopen or i.ended_at <= read_at)
    into positions, ended
    from generate_subscripts(keys, 1) n
    left join lateral (select key, seen_at, ended_at from sexton.incident where watch = the_watch and key = keys[n] limit 1) i on true
    where i.key is null or reopen or i.ended_at is not null or seen_within = 0 or i.seen_at <= moment - sexton.micros(seen_within)
       or (select true from sexton.incident_to_review where watch = the_watch and key = keys[n] limit 1);
    if positions is null then
        return '{}';
    end if;

    if ended is not null then
        ended := array(
            select i.key from sexton.incident_keys(the_watch, ended) join sexton.incident i using (watch, key)
            where case
                when if_task <> '' then task_id = if_task and (sexton.after_its_task(i)).status = if_status
                when reopen and (sexton.after_its_task(i)).key is not null then true
                else ended_at <= read_at and (status = 'resolved' or recovered_at <= read_at)
            end
            for update of i);
        perform sexton.retire_incidents(the_watch, ended, null, null, null);
    end if;
    if if_task <> '' then
        positions := array(select n from unnest(positions) n where keys[n] = any (ended));
    end if;

    -- The upsert also locks the compensated incidents that are to go on.
    with found as (
        insert into sexton.incident as old (opened_at, seen_at, calls, budget, watch, key, status, task_id, payload, recurrences, history)
        select moment, moment, 0, the_budget, the_watch, keys[n], 'open', task_ids[n], payloads[n],
            coalesce((
                select case when not reopen and calls > 0 and status in ('compensated', 'resolved') then recurrences + 1 end
                from sexton.past_incident where key = keys[n] and watch = the_watch order by seq desc limit 1), 0),
            array[row(moment, 0, 1, case when reopen then 'reopened' else 'opened' end, task_ids[n],
                null, nullif(who, ''), nullif(why, ''))::sexton.incident_event]
        from unnest(positions) n
        on conflict (watch, key) do update set seen_at = greatest(old.seen_at, moment)
        returning key, task_id, recurrences, status = 'compensated' and ended_at <= read_at as goes_on
    ), placed as (
        select f.*, positions[width_bucket(key, (select array_agg(keys[n] collate "C") from unnest(positions) n))] as n from found f
    )
    select array_agg(n) filter (where task_id = task_ids[n]), array_agg(n) filter (where goes_on),
        array_agg(n) filter (where task_id = task_ids[n] and recurrences = 3)
    into opened, resumed, recurring
    from placed;

    if resumed is not null then
        update sexton.incident set status = 'open', ended_at = null, task_id = task_ids[n], payload = payloads[n],
            history = sexton.add_incident_event(history, 'found_again', moment, task_ids[n], calls)
        from (select n, the_watch as of_watch from unnest(resumed) n offset 0) r where watch = r.of_watch and key = keys[n];
    end if;
    if opened is not null then
        insert into sexton.tally (n, kind, queue, was, state, reason) values (cardinality(opened), the_watch, '', '', '', 'opened');
        if reopen then
            perform sexton.record_operation('reopen', 'incident', array(select keys[n] from unnest(opened) n), the_watch, who, why);
        end if;
    end if;
    if recurring is not null then
        insert into sexton.alert (type, task_id, watch, key) select 'incident_recurring', task_ids[n], the_watch, keys[n] from unnest(recurring) n;
    end if;
    if not ends_noted then
        insert into sexton.incident_to_review (keep, watch, key) select true, the_watch, keys[n] from unnest(opened || resumed) n;
    end if;
    return coalesce(opened || resumed, '{}');
end $$;

-- Carries out store.StepIncidentRequests that are in the order of their watches and keys, with none twice. It returns a row for
-- each, in any order. The verdict is 'lost' if the hold is gone or the budget is spent, 'unknown' if the task is not the
-- incident's, and otherwise 'ok', with the incident as it then is.
create or replace function sexton.step_incidents(watches text[], keys text[], seqs bigint[], tokens bigint[], steps text[], errors text[])
returns table (n integer, verdict text, incident sexton.incident) language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    -- The ID of each request's task, or null if its hold is gone. The lock keeps the hold until the commit.
    ids text[] := array(
        select (select (select id from sexton.task where seq = r.seq) from sexton.running r where seq = seqs[i] and token = tokens[i] for key share)
        from generate_subscripts(seqs, 1) i);
    result    record;
    unchanged integer[] := array(select generate_subscripts(seqs, 1));
begin
    for result in
        update sexton.incident i set ended_at = null, (status, calls, abandoned_at, cause, history) = (
            select coalesce(case step when 'begin' then 'open' when 'call' then 'open' when 'resolve' then 'resolved' when 'abandon' then 'abandoned' end, i.status),
                new_calls,
                case step when 'abandon' then moment else i.abandoned_at end,
                case step when 'abandon' then left(errors[p], 1000) else i.cause end,
                case when step in ('', 'begin') then i.history else sexton.add_incident_event(i.history,
                    case step when 'call' then 'called' when 'resolve' then 'resolved' when 'abandon' then 'abandoned' else step end,
                    moment, i.task_id, new_calls, case when step in ('abandon', 'decide_failed', 'call_failed') then errors[p] end) end
            from (select case when i.status = 'abandoned' then '' else steps[p] end as step) s, -- an abandoned incident ignores all steps
                lateral (select i.calls + (step = 'call')::integer as new_calls) c)
        from generate_subscripts(seqs, 1) p
        where i.watch = watches[p] and i.key = keys[p] and i.task_id = ids[p]
          and (steps[p] <> 'call' or i.calls < i.budget or i.status = 'abandoned')
        returning p, i
    loop
        n := result.p;
        incident := result.i;
        verdict := 'ok';
        unchanged[n] := null;
        if incident.abandoned_at = moment then
            insert into sexton.alert (type, task_id, watch, key, error)
            values ('incident_abandoned', incident.task_id, incident.watch, incident.key, incident.cause);
            insert into sexton.tally (n, kind, queue, was, state, reason) values (1, incident.watch, '', '', '', 'abandoned');
        end if;
        return next;
    end loop;

    incident := null;
    foreach n in array array_remove(unchanged, null) loop
        verdict := case when ids[n] is null or exists (select from sexton.incident where watch = watches[n] and key = keys[n] and task_id = ids[n])
            then 'lost' else 'unknown' end;
        return next;
    end loop;
end $$;

-- Whoever ends tasks of a watch's kind calls this, also in the host's transaction.
create or replace function sexton.note_incident_ends(kind text, keys text[]) returns void language plpgsql as $$
begin
    insert into sexton.incident_to_review (watch, key)
    select substr(kind, length('sexton:watch:') + 1), k from unnest(keys) k where k is not null;
end $$;

-- The first half of a review, for up to most keys after the one given. It returns the last of them if more may be left.
--
-- Each end is stamped after the task was seen to have ended. A row that is read after that stamp therefore shows whatever the task committed.
create or replace function sexton.stamp_incident_ends(the_watch text, after text, most integer) returns text language plpgsql as $$
declare
    keys text[] := array(select key from sexton.incident_to_review where watch = the_watch and key > after order by key limit most);
begin
    if cardinality(keys) = 0 then
        return null;
    end if;
    perform from sexton.incident_keys(the_watch, keys) join sexton.incident i using (watch, key) for update of i;
    delete from sexton.incident_to_review r using sexton.incident_keys(the_watch, keys) k
    where r.watch = k.watch and r.key = k.key and not (keep and (select true from sexton.incident where watch = r.watch and key = r.key) is not null);
    update sexton.incident i set ended_at = clock_timestamp(), status = (ended).status, history = (ended).history
    from (select sexton.after_its_task(c) as ended from sexton.incident_keys(the_watch, keys) join sexton.incident c using (watch, key)
          where ended_at is null offset 0) e
    where i.watch = (ended).watch and i.key = (ended).key;
    return case when cardinality(keys) = most then keys[most] end;
end $$;

-- The second half of a review, for up to most incidents. It reports whether more may be left. Locked ones wait for the next review.
create or replace function sexton.forget_incidents(the_watch text, forget timestamptz, keep_abandoned boolean, most integer)
returns boolean language plpgsql as $$
declare
    moment    timestamptz := clock_timestamp();
    kept      text[];
    forgotten text[];
begin
    select array_agg(key) filter (where keep), array_agg(key) filter (where not keep) into kept, forgotten
    from (
        select key, keep_abandoned and status = 'abandoned' as keep from sexton.incident i
        where watch || '' = the_watch and ended_at <= forget and recovered_at is null and seen_at < forget
          and (status = 'compensated' or (sexton.after_its_task(i)).key is not null) -- a task that is done cannot be retried
        limit most for update skip locked) recovered;
    if kept is not null then
        update sexton.incident i set recovered_at = moment, history = sexton.add_incident_event(history, 'recovered', moment, task_id, calls)
        from sexton.incident_keys(the_watch, kept) k where i.watch = k.watch and i.key = k.key;
    end if;
    if forgotten is not null then
        perform sexton.retire_incidents(the_watch, forgotten, 'recovered', null, null);
    end if;
    return coalesce(cardinality(kept || forgotten), 0) = most;
end $$;
