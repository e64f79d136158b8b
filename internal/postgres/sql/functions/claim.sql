-- Finding and claiming pending tasks.

-- Reports whether seqs count up by one, and are enough for one walk along an index to beat a search for each.
create or replace function sexton.consecutive(seqs bigint[]) returns boolean language plpgsql immutable as $$
begin
    if cardinality(seqs) < 8 or seqs[cardinality(seqs)] - seqs[1] <> cardinality(seqs) - 1 then
        return false;
    end if;
    return seqs = array(select generate_series(seqs[1], seqs[cardinality(seqs)]));
end $$;

-- The other transactions that may be open. A snapshot lists only those older than the latest to end.
create or replace function sexton.rivals() returns xid[] language plpgsql stable as $$
declare
    snapshot pg_snapshot := pg_current_snapshot();
    unlisted bigint := pg_snapshot_xmax(snapshot)::text;
begin
    return array_remove(array(
        select pg_snapshot_xip(snapshot)::xid union all select generate_series(unlisted, unlisted + 31)::text::xid8::xid
    ), pg_current_xact_id_if_assigned()::xid);
end $$;

-- Returns the first row of each lane of these kinds and queues, with one probe for each
-- lane and one more for each pair. This is the only search from the head of the index,
-- where the entries of claimed rows pile up while any long transaction is open.
create or replace function sexton.heads(kinds text[], queues text[])
returns table (kind text, queue text, rank smallint, due timestamptz, seq bigint) language plpgsql as $$
begin
    return query
    with recursive head(kind, queue, rank, due, seq) as (
        select k collate "C", q collate "C", (-32768)::smallint, null::timestamptz, null::bigint from unnest(kinds) k, unnest(queues) q
        union all
        select h.kind, h.queue, n.rank, n.due, n.seq
        from head h, lateral (
            select r.rank, r.due, r.seq from sexton.ready r
            where r.kind = h.kind and r.queue = h.queue and r.rank > h.rank and r.due is not null
            order by r.rank, r.due, r.seq limit 1) n
    )
    select h.kind::text, h.queue::text, h.rank, h.due, h.seq from head h where h.seq is not null;
end $$;

-- Returns parked tasks to their lanes, as many as their freed keys have room for. Too many
-- does no harm, as a claim parks them again. It reports whether it got every gate that it needed.
--
-- Under a limit of 1 only a key's first task can run. Under any other, each lane gets to offer
-- its own, because any lane may be paused or have no worker.
--
-- No task stays parked for ever: a claim parks it, under the gate, behind a task whose freed
-- row has yet to commit, and that row is read here, under the gate, after the claim has committed.
create or replace function sexton.unpark(kinds text[]) returns boolean language plpgsql as $$
declare
    the_kind text;
    all_open boolean := true;
begin
    foreach the_kind in array kinds loop
        continue when not exists (select from sexton.freed where kind = the_kind);
        if not pg_try_advisory_xact_lock(sexton.lock_key('gate', the_kind)) then
            all_open := false;
            continue;
        end if;
        declare
            moment timestamptz := clock_timestamp();
            lane   record;
        begin
            for lane in
                with recursive freed as (
                    delete from sexton.freed where kind = the_kind returning keys, coalesce(key_limit, 1000) as key_limit
                ), keys as (
                    select key, count(*) as n, max(key_limit) as key_limit, bool_and(key_limit = 1) as in_turn
                    from freed, unnest(keys) key group by key
                ), lanes(key, room, queue, rank) as (
                    select key, greatest(n, key_limit - (select count(*) from sexton.running where kind = the_kind and key = k.key)),
                        '' collate "C", (-32768)::smallint
                    from keys k where not in_turn
                    union all
                    select l.key, l.room, p.queue, p.rank from lanes l, lateral (
                        select queue, rank from sexton.ready
                        where kind = the_kind and key = l.key and due is null and (queue, rank) > (l.queue, l.rank)
                        order by queue, rank limit 1) p
                ), unparked as (
                    update sexton.ready set parked = false, due = moment
                    where ctid = any (array(
                        select p.ctid from keys k, lateral (
                            select ctid from sexton.ready where kind = the_kind and key = k.key and parked
                            order by seq limit k.n for update) p
                        where k.in_turn
                        union all
                        select p.ctid from lanes l, lateral (
                            select ctid from sexton.ready
                            where kind = the_kind and key = l.key and queue = l.queue and rank = l.rank and due is null
                            order by seq limit l.room for update) p
                        where l.queue <> ''))
                    returning queue, rank
                )
                select distinct queue, rank from unparked
            loop
                perform sexton.hint(the_kind, lane.queue, lane.rank, moment);
            end loop;
        end;
    end loop;
    return all_open;
end $$;

-- Of the pending debounced tasks that share a key with a picked one, cancels all but the latest.
create or replace function sexton.supersede(the_kind text, picked tid[]) returns void language plpgsql as $$
begin
    perform sexton.withdraw(array(
        select old.seq
        from (select distinct key from sexton.ready where ctid = any (picked) and debounce) k,
            lateral (select seq from sexton.ready where kind = the_kind and key = k.key and debounce order by seq desc offset 1) old
    ), 'superseded', null, null);
end $$;

-- Sorts picked rows into those that their keys have room for, and the first blocked task of each other key.
create or replace function sexton.admit(the_kind text, the_limit integer, picked tid[],
    out admitted tid[], out blocked_keys text[], out blocked_from bigint[]
) language plpgsql as $$
begin
    with judged as materialized (
        select p.ctid as row_id, p.key, p.seq, p.key is null or case
            when the_limit = 1 then
                (select true from sexton.running where kind = the_kind and key = p.key limit 1) is null
                and (select true from sexton.ready where kind = the_kind and key = p.key
                     and parked = any ('{f,t}') and seq < p.seq limit 1) is null
            else
                row_number() over (partition by p.key order by p.due, p.seq)
                + (select count(*) from sexton.running where kind = the_kind and key = p.key) <= the_limit
            end as has_room
        from sexton.ready p where p.ctid = any (picked)
    )
    select array(select row_id from judged where has_room), array_agg(key), array_agg(seq)
    into admitted, blocked_keys, blocked_from
    from (select key, min(seq) as seq from judged where not has_room group by key) b;
end $$;

-- Parks the due tasks of blocked keys, up to a bound, and reports whether that was all of them.
create or replace function sexton.park(the_kind text, keys text[], seqs bigint[], moment timestamptz) returns boolean language plpgsql as $$
declare
    most  constant integer := 4000;
    moved integer;
begin
    update sexton.ready set parked = true, due = null
    where ctid = any (array(
        select r.ctid from unnest(keys, seqs) b(key, seq), lateral (
            select ctid from sexton.ready
            where kind = the_kind and key = b.key and not parked and seq >= b.seq
              and coalesce(due, moment) <= moment -- written so that it cannot pick the lane index
            order by seq for update skip locked) r
        limit most));
    get diagnostics moved = row_count;
    return moved < most;
end $$;

-- Returns how many of the wanted tasks the pauses and the kind's limits allow, and when to ask
-- again once those are taken. It never waits for the gate, which a frozen worker could be holding.
create or replace function sexton.allowance(w sexton.want, wanted integer, moment timestamptz, out allowed integer, out again timestamptz)
language plpgsql as $$
declare
    free    integer;
    is_full timestamptz;
begin
    allowed := 0;
    select max(coalesce(until, 'infinity')) into again from sexton.pause
    where (scope = 'queue' and name = w.queue or scope <> 'queue' and name = w.kind) and coalesce(until > moment, true);
    if again is not null then
        return;
    end if;
    if coalesce(w.global_limit, w.key_limit, w.pace) is not null
        and not pg_try_advisory_xact_lock(sexton.lock_key('gate', w.kind))
    then
        again := moment + interval '5 ms';
        return;
    end if;

    allowed := wanted;
    again := moment;
    if w.pace is not null then
        is_full := greatest(moment, (select full_at from sexton.bucket where kind = w.kind));
        free := greatest(0, w.burst - ceil(extract(epoch from is_full - moment) * 1000000 / w.pace));
        if free <= allowed then
            allowed := free;
            again := is_full + sexton.micros((free + 1 - w.burst) * w.pace);
        end if;
    end if;
    if w.global_limit is not null then
        free := greatest(0, w.global_limit - (select count(*) from sexton.running where kind = w.kind and counted));
        if free <= allowed then
            allowed := free;
            again := 'infinity';
        end if;
    end if;
end $$;

-- What a task's earlier attempts left behind, in the form of store.Task.
create or replace function sexton.past(the_seq bigint) returns jsonb language plpgsql as $$
begin
    return (
        select jsonb_build_object(
            'Attempt', attempt, 'Failures', failures, 'Crashes', crashes, 'OutcomeUnknown', unknown, 'Again', sexton.unix_micros(run_at),
            'LastError', (select error from sexton.event where seq = the_seq and error is not null order by step desc limit 1))
            || coalesce((select jsonb_build_object('Saved', encode(checkpoint, 'base64'), 'Progress', jsonb_build_object('Done', done, 'Total', total, 'Note', note))
                from sexton.progress where seq = the_seq), '{}')
        from sexton.event where seq = the_seq order by step desc limit 1);
end $$;

-- Claims from the wanted lanes in turn. It returns a row for each task, and then for the lane a row
-- without an id: its seq and run_at are where to look from next, and its wake is when.
create or replace function sexton.claim_tasks(the_worker text, the_token bigint, wants jsonb, room integer[])
returns table (
    lane integer, seq bigint, run_at timestamptz, wake timestamptz, id text, key text, payload bytea, meta jsonb,
    created_at timestamptz, max_attempts integer, max_crashes smallint, past jsonb, tenant text, parent text
) language plpgsql as $$
#variable_conflict use_column
declare
    moment    timestamptz := clock_timestamp();
    w         sexton.want;
    allowed   integer;
    taken     integer;
    moved     integer;
    picked    tid[];
    seqs      bigint[];
    seasoned  bigint[]; -- those of seqs that have a past
    debounced boolean;
    drained   boolean;
    pauses    boolean;
    verdict   record;
    crowded   text[]; -- keys with more blocked tasks than one call parks
    r         integer;
begin
    select exists (select from sexton.pause) into pauses from sexton.worker
    where id = the_worker and not ended and voided < the_token and seen_at + sexton.micros(lease) > moment;
    if not found then
        return;
    end if;

    if wants @> '[{"tied": true}]' then
        select jsonb_agg(want order by x.rank desc, head.due, head.seq) into wants
        from jsonb_array_elements(wants) want
        cross join jsonb_populate_record(null::sexton.want, want) x
        left join lateral (
            select r.due, r.seq from sexton.ready r
            where r.kind = x.kind and r.queue = x.queue and r.rank = x.rank and r.due is not null and (r.due, r.seq) >= (x.due, x.seq)
            order by r.due, r.seq limit x.tied::integer) head on true;
    end if;

    for i in 0..jsonb_array_length(wants) - 1 loop
        w := jsonb_populate_record(null::sexton.want, wants -> i);
        lane := w.lane;
        allowed := least(room[w.rooms[1]], room[w.rooms[2]], room[w.rooms[3]], room[w.rooms[4]]);
        continue when allowed <= 0;
        wake := moment;
        if pauses or coalesce(w.global_limit, w.key_limit, w.pace) is not null then
            select a.allowed, a.again into allowed, wake from sexton.allowance(w, allowed, moment) a;
        end if;
        run_at := w.due;
        seq := w.seq;
        taken := 0;
        drained := false;
        crowded := '{}';

        -- A second round is needed only if picked rows were superseded or parked.
        for round in 1..32 loop
            exit when taken = allowed or drained;
            -- The limit stands inside the subquery, so that no plan can lock more rows than it says. The test
            -- of xmax passes over the rows of other open claims at a fraction of the cost of trying their locks.
            select array_agg(p.ctid), array_agg(p.seq), array_agg(p.seq) filter (where p.step > 1), bool_or(p.debounce), max(p.due)
            into picked, seqs, seasoned, debounced, w.due
            from (
                select ctid, debounce, due, seq, step from sexton.ready
                where kind = w.kind and queue = w.queue and rank = w.rank and (due, seq) >= (w.due, w.seq) and due <= moment
                  and (key is null or key <> all (crowded))
                  and (xmax = 0 or xmax <> all ((select sexton.rivals())::xid[]))
                order by due, seq limit allowed - taken for update skip locked) p;
            drained := coalesce(cardinality(picked), 0) < allowed - taken;
            exit when picked is null;
            w.seq := seqs[cardinality(seqs)];
            if debounced then
                perform sexton.supersede(w.kind, picked);
            end if;
            if w.key_limit is not null then
                verdict := sexton.admit(w.kind, w.key_limit, picked);
                picked := verdict.admitted;
            end if;
            if debounced or w.key_limit is not null then
                seqs := array(select seq from sexton.ready where ctid = any (picked) order by due, seq);
            end if;

            with gone as (
                delete from sexton.ready where ctid = any (picked) returning seq, due, retention, step, attempt, failures, crashes, unknown, key, spawn, waiting
            )
            insert into sexton.running (seq, token, due, started_at, retention, step, attempt, failures, crashes,
                unknown, counted, on_failed, key_limit, worker, kind, queue, key, spawn, waiting)
            select seq, the_token, due, moment, retention, step, coalesce(attempt, 0) + 1, coalesce(failures, 0), coalesce(crashes, 0),
                coalesce(unknown, false), w.global_limit is not null, w.on_failed, w.key_limit, the_worker, w.kind, w.queue, key, spawn, waiting
            from gone;

            -- The two differ only in how they reach the tasks.
            if sexton.consecutive(seqs) then
                return query
                select lane, seq, run_at, moment, id::text, key::text, payload, meta, created_at, max_attempts, max_crashes,
                    case when seq = any (seasoned) then sexton.past(seq) end, tenant::text, parent::text
                from sexton.task where seq between seqs[1] and seqs[cardinality(seqs)] order by seq;
            else
                return query
                select lane, seq, run_at, moment, id::text, key::text, payload, meta, created_at, max_attempts, max_crashes,
                    case when seq = any (seasoned) then sexton.past(seq) end, tenant::text, parent::text
                from (select unnest(seqs) as wanted) s, lateral (
                    select seq, run_at, id, key, payload, meta, created_at, max_attempts, max_crashes, tenant, parent
                    from sexton.task where seq = wanted offset 0) t;
            end if;
            get diagnostics moved = row_count;
            taken := taken + moved;
            if moved < cardinality(seqs) then -- someone has deleted task rows by hand
                delete from sexton.running r where seq = any (seqs) and (select true from sexton.task where seq = r.seq) is null;
            end if;

            if w.key_limit is not null then
                if verdict.blocked_keys is not null and cardinality(crowded) = 0 then
                    if not sexton.park(w.kind, verdict.blocked_keys, verdict.blocked_from, moment) then
                        crowded := verdict.blocked_keys;
                    end if;
                elsif verdict.blocked_keys is not null then
                    crowded := crowded || verdict.blocked_keys;
                end if;
            end if;
            -- The position stays behind any row that was passed over.
            if cardinality(crowded) = 0 then
                run_at := w.due;
                seq := w.seq;
            end if;
        end loop;

        if cardinality(crowded) > 0 or (taken < allowed and not drained) then
            wake := moment;
        elsif drained then
            run_at := moment;
            seq := 0;
            wake := coalesce((
                select due from sexton.ready where kind = w.kind and queue = w.queue and rank = w.rank and due > moment
                order by due limit 1), 'infinity');
        end if;
        if taken > 0 then
            foreach r in array w.rooms loop
                room[r] := room[r] - taken;
            end loop;
            if w.pace is not null then
                insert into sexton.bucket as b values (w.kind, moment + sexton.micros(taken * w.pace))
                on conflict (kind) do update set full_at = greatest(b.full_at, moment) + sexton.micros(taken * w.pace);
            end if;
        end if;
        return next;
    end loop;
end $$;
