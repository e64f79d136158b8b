-- PostgreSQL database dump
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA sexton;
CREATE TYPE sexton.reason AS ENUM (
    'succeeded',
    'error',
    'panic',
    'timeout',
    'permanent',
    'snoozed',
    'interrupted',
    'unseen',
    'worker_lost',
    'canceled',
    'superseded',
    'retried'
);
CREATE TYPE sexton.state AS ENUM (
    'pending',
    'running',
    'done',
    'failed',
    'canceled'
);
CREATE TYPE sexton.want AS (
	lane integer,
	tied boolean,
	kind text,
	queue text,
	rank smallint,
	due timestamp with time zone,
	seq bigint,
	rooms integer[],
	global_limit integer,
	key_limit integer,
	pace bigint,
	burst integer,
	on_failed boolean
);
CREATE FUNCTION sexton.admit(the_kind text, the_limit integer, picked tid[], OUT admitted tid[], OUT blocked_keys text[], OUT blocked_from bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
    with judged as materialized (
        select p.ctid as row_id, p.key, p.seq, p.key is null or case
            when the_limit = 1 then
                (select true from "sexton".running where kind = the_kind and key = p.key limit 1) is null
                and (select true from "sexton".ready where kind = the_kind and key = p.key
                     and parked = any ('{f,t}') and seq < p.seq limit 1) is null
            else
                row_number() over (partition by p.key order by p.due, p.seq)
                + (select count(*) from "sexton".running where kind = the_kind and key = p.key) <= the_limit
            end as has_room
        from "sexton".ready p where p.ctid = any (picked)
    )
    select array(select row_id from judged where has_room), array_agg(key), array_agg(seq)
    into admitted, blocked_keys, blocked_from
    from (select key, min(seq) as seq from judged where not has_room group by key) b;
end $$;
CREATE FUNCTION sexton.advance(the_name text, the_version bigint, the_state bytea, keep bigint, fence text, fence_token bigint, raised jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if not "sexton".fenced(fence, fence_token) then
        return false;
    end if;
    if the_version = 0 then
        insert into "sexton".cursor values (the_name, 1, the_state, clock_timestamp() + "sexton".micros(keep)) on conflict do nothing;
    else
        update "sexton".cursor set version = version + 1, state = the_state, expires_at = clock_timestamp() + "sexton".micros(keep)
        where name = the_name and version = the_version;
    end if;
    if not found then
        return false;
    end if;
    insert into "sexton".alert (type, kind, task_id, watch, key, error)
    select raised ->> 'Type', raised ->> 'Kind', raised ->> 'TaskID', raised ->> 'Watch', raised ->> 'Key', left(raised ->> 'Error', 1000)
    where raised ->> 'Type' <> '';
    return true;
end $$;
CREATE FUNCTION sexton.allowance(w sexton.want, wanted integer, moment timestamp with time zone, OUT allowed integer, OUT again timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    free    integer;
    is_full timestamptz;
begin
    allowed := 0;
    select max(coalesce(until, 'infinity')) into again from "sexton".pause
    where (scope = 'queue' and name = w.queue or scope <> 'queue' and name = w.kind) and coalesce(until > moment, true);
    if again is not null then
        return;
    end if;
    if coalesce(w.global_limit, w.key_limit, w.pace) is not null
        and not pg_try_advisory_xact_lock("sexton".lock_key('gate', w.kind))
    then
        again := moment + interval '5 ms';
        return;
    end if;
    allowed := wanted;
    again := moment;
    if w.pace is not null then
        is_full := greatest(moment, (select full_at from "sexton".bucket where kind = w.kind));
        free := greatest(0, w.burst - ceil(extract(epoch from is_full - moment) * 1000000 / w.pace));
        if free <= allowed then
            allowed := free;
            again := is_full + "sexton".micros((free + 1 - w.burst) * w.pace);
        end if;
    end if;
    if w.global_limit is not null then
        free := greatest(0, w.global_limit - (select count(*) from "sexton".running where kind = w.kind and counted));
        if free <= allowed then
            allowed := free;
            again := 'infinity';
        end if;
    end if;
end $$;
CREATE FUNCTION sexton.announce(channel text, sender text) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    hints text := coalesce(current_setting('sexton_tx.hints', true), '');
    line  text;
begin
    if hints <> '' then
        line := set_config('sexton_tx.hints', '', true);
        if channel <> '' then
            if sender <> '' then -- the transaction is the library's, and its commit must wait for the lock that NOTIFY takes
                line := set_config('lock_timeout', '0', true);
            end if;
            foreach line in array string_to_array(rtrim(hints, e'\n'), e'\n') loop
                line := pg_notify(channel, sender || ' ' || line);
            end loop;
        end if;
    end if;
    return hints;
end $$;
CREATE FUNCTION sexton.audit(the_worker text, the_token bigint, known_seqs bigint[], known_tokens bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    seqs   bigint[];
    tokens bigint[];
begin
    update "sexton".worker set voided = greatest(voided, the_token) where id = the_worker;
    select array_agg(seq order by seq), array_agg(token order by seq) into seqs, tokens from (
        select seq, token from "sexton".running where worker = the_worker and token <= the_token
        except select * from unnest(known_seqs, known_tokens)) strays;
    if seqs is not null then
        perform "sexton".settle(seqs, tokens, array_fill('interrupted'::text, array[cardinality(seqs)]), null, null, null, null, null);
    end if;
end $$;
CREATE FUNCTION sexton.begin_complete(code integer, worker bytea) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".require_format(code), pg_advisory_xact_lock_shared("sexton".lock_key('complete', convert_from(worker, 'UTF8')));
end $$;
CREATE FUNCTION sexton.begin_work(code integer, pin_plans boolean, hurry boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    ignored text; -- an assignment is much cheaper than PERFORM, which runs a whole query
begin
    ignored := concat("sexton".require_format(code),
        set_config('lock_timeout', case when hurry then '25ms' else '0' end, true),
        set_config('statement_timeout', '60s', true),
        set_config('jit', 'off', true),
        case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end);
    if pin_plans then
        ignored := concat(set_config('plan_cache_mode', 'force_generic_plan', true),
            set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
            set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
            set_config('enable_indexscan', 'on', true), set_config('enable_tidscan', 'on', true),
            set_config('max_parallel_workers_per_gather', '0', true));
    end if;
end $$;
CREATE FUNCTION sexton.bury(the_worker text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if pg_try_advisory_xact_lock("sexton".lock_key('exchange', the_worker)) then
        delete from "sexton".worker where id = the_worker and not exists (select from "sexton".running where worker = the_worker);
    end if;
end $$;
CREATE FUNCTION sexton.cancel(seqs bigint[], states sexton.state[], who text, why text) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    changed bigint[];
    held    bigint[];
    tokens  bigint[];
begin
    -- A task can move between ready and running after one is searched and before the other is.
    loop
        if 'pending' = any (states) then
            changed := changed || "sexton".withdraw(seqs, 'canceled', who, why);
        end if;
        if 'running' = any (states) then
            select array_agg(seq order by seq), array_agg(token order by seq) into held, tokens from "sexton".running where seq = any (seqs);
            if held is not null then
                changed := changed || ("sexton".settle(held, tokens, array_fill('canceled'::text, array[cardinality(held)]),
                    null, null, null, who, why)).canceled;
                perform "sexton".signal('revoke');
            end if;
        end if;
        exit when not ('pending' = any (states) and exists (select from "sexton".ready where seq = any (seqs))
                    or 'running' = any (states) and exists (select from "sexton".running where seq = any (seqs)));
    end loop;
    return changed;
end $$;
CREATE FUNCTION sexton.change(action text, ids text[], the_state text, who text, why text) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
declare
    states  "sexton".state[] := case when the_state = '' then enum_range(null::"sexton".state) else array[the_state::"sexton".state] end;
    seqs    bigint[];
    names   text[];
    changed bigint[];
begin
    select array_agg(seq order by seq), array_agg(id order by seq) into seqs, names
    from "sexton".task where id = any (ids) and payload is not null;
    changed := case action
        when 'cancel' then "sexton".cancel(seqs, states, nullif(who, ''), nullif(why, ''))
        when 'retry' then "sexton".retry(seqs, states, nullif(who, ''), nullif(why, ''))
        when 'delete' then "sexton".erase(seqs, array_remove(states, 'pending'), false)
    end;
    return array(select distinct names[width_bucket(seq, seqs)] from unnest(changed) seq);
end $$;
CREATE FUNCTION sexton.claim(the_worker text, the_token bigint, wants jsonb, room integer[]) RETURNS TABLE(lane integer, seq bigint, run_at timestamp with time zone, wake timestamp with time zone, id text, key text, payload bytea, meta jsonb, created_at timestamp with time zone, max_attempts integer, max_crashes smallint, past jsonb)
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_column
declare
    moment    timestamptz := clock_timestamp();
    w         "sexton".want;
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
    select exists (select from "sexton".pause) into pauses from "sexton".worker
    where id = the_worker and not ended and voided < the_token and seen_at + "sexton".micros(lease) > moment;
    if not found then
        return;
    end if;
    if wants @> '[{"tied": true}]' then
        select jsonb_agg(want order by x.rank desc, head.due, head.seq) into wants
        from jsonb_array_elements(wants) want
        cross join jsonb_populate_record(null::"sexton".want, want) x
        left join lateral (
            select r.due, r.seq from "sexton".ready r
            where r.kind = x.kind and r.queue = x.queue and r.rank = x.rank and r.due is not null and (r.due, r.seq) >= (x.due, x.seq)
            order by r.due, r.seq limit x.tied::integer) head on true;
    end if;
    for i in 0..jsonb_array_length(wants) - 1 loop
        w := jsonb_populate_record(null::"sexton".want, wants -> i);
        lane := w.lane;
        allowed := least(room[w.rooms[1]], room[w.rooms[2]], room[w.rooms[3]], room[w.rooms[4]]);
        continue when allowed <= 0;
        wake := moment;
        if pauses or coalesce(w.global_limit, w.key_limit, w.pace) is not null then
            select a.allowed, a.again into allowed, wake from "sexton".allowance(w, allowed, moment) a;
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
                select ctid, debounce, due, seq, step from "sexton".ready
                where kind = w.kind and queue = w.queue and rank = w.rank and (due, seq) >= (w.due, w.seq) and due <= moment
                  and (key is null or key <> all (crowded))
                  and (xmax = 0 or xmax <> all ((select "sexton".rivals())::xid[]))
                order by due, seq limit allowed - taken for update skip locked) p;
            drained := coalesce(cardinality(picked), 0) < allowed - taken;
            exit when picked is null;
            w.seq := seqs[cardinality(seqs)];
            if debounced then
                perform "sexton".supersede(w.kind, picked);
            end if;
            if w.key_limit is not null then
                verdict := "sexton".admit(w.kind, w.key_limit, picked);
                picked := verdict.admitted;
            end if;
            if debounced or w.key_limit is not null then
                seqs := array(select seq from "sexton".ready where ctid = any (picked) order by due, seq);
            end if;
            with gone as (
                delete from "sexton".ready where ctid = any (picked) returning seq, due, retention, step, attempt, failures, crashes, unknown, key
            )
            insert into "sexton".running (seq, token, due, started_at, retention, step, attempt, failures, crashes,
                unknown, counted, on_failed, key_limit, worker, kind, queue, key)
            select seq, the_token, due, moment, retention, step, coalesce(attempt, 0) + 1, coalesce(failures, 0), coalesce(crashes, 0),
                coalesce(unknown, false), w.global_limit is not null, w.on_failed, w.key_limit, the_worker, w.kind, w.queue, key
            from gone;
            -- The two differ only in how they reach the tasks.
            if "sexton".consecutive(seqs) then
                return query
                select lane, seq, run_at, moment, id::text, key::text, payload, meta, created_at, max_attempts, max_crashes,
                    case when seq = any (seasoned) then "sexton".past(seq) end
                from "sexton".task where seq between seqs[1] and seqs[cardinality(seqs)] order by seq;
            else
                return query
                select lane, seq, run_at, moment, id::text, key::text, payload, meta, created_at, max_attempts, max_crashes,
                    case when seq = any (seasoned) then "sexton".past(seq) end
                from (select unnest(seqs) as wanted) s, lateral (
                    select seq, run_at, id, key, payload, meta, created_at, max_attempts, max_crashes
                    from "sexton".task where seq = wanted offset 0) t;
            end if;
            get diagnostics moved = row_count;
            taken := taken + moved;
            if moved < cardinality(seqs) then -- someone has deleted task rows by hand
                delete from "sexton".running r where seq = any (seqs) and (select true from "sexton".task where seq = r.seq) is null;
            end if;
            if w.key_limit is not null then
                if verdict.blocked_keys is not null and cardinality(crowded) = 0 then
                    if not "sexton".park(w.kind, verdict.blocked_keys, verdict.blocked_from, moment) then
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
                select due from "sexton".ready where kind = w.kind and queue = w.queue and rank = w.rank and due > moment
                order by due limit 1), 'infinity');
        end if;
        if taken > 0 then
            foreach r in array w.rooms loop
                room[r] := room[r] - taken;
            end loop;
            if w.pace is not null then
                insert into "sexton".bucket as b values (w.kind, moment + "sexton".micros(taken * w.pace))
                on conflict (kind) do update set full_at = greatest(b.full_at, moment) + "sexton".micros(taken * w.pace);
            end if;
        end if;
        return next;
    end loop;
end $$;
CREATE FUNCTION sexton.complete(seq bigint, token bigint, result bytea) RETURNS boolean
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    perform set_config('idle_in_transaction_session_timeout', '30s', true),
        case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end;
    return "sexton".succeed(array[seq], array[token], array[result]) is not null;
end $$;
CREATE FUNCTION sexton.consecutive(seqs bigint[]) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    if cardinality(seqs) < 8 or seqs[cardinality(seqs)] - seqs[1] <> cardinality(seqs) - 1 then
        return false;
    end if;
    return seqs = array(select generate_series(seqs[1], seqs[cardinality(seqs)]));
end $$;
CREATE FUNCTION sexton.enqueue(picks integer[], independent boolean, hopeful boolean, ids text[], payloads bytea[], keys text[], metas text[], run_ats timestamp with time zone[], delays bigint[], shapes integer[], kinds text[], queues text[], priorities integer[], debounces boolean[], attempt_budgets integer[], crash_budgets integer[], retentions bigint[], keep_ids bigint[]) RETURNS integer[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    moment  timestamptz := clock_timestamp();
    seqs    bigint[] := array(select nextval('"sexton".task_seq') from (select generate_series(1, cardinality(ids))) i);
    taken   integer[];
    added   bigint;
    settled boolean;
begin
    if hopeful then
        begin
            insert into "sexton".task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
                priority, debounce, id, kind, queue, key, payload, meta)
            select seqs[i], moment, coalesce(run_ats[i], moment + "sexton".micros(delays[i]), moment), retentions[s], keep_ids[s],
                attempt_budgets[s], crash_budgets[s], priorities[s], debounces[s], ids[i], kinds[s], queues[s],
                keys[i], payloads[i], metas[i]::jsonb
            from (select i, shapes[i] as s from (select unnest(picks) i) i offset 0) p;
        exception when unique_violation then
            hopeful := false;
        end;
    end if;
    while not hopeful loop
        insert into "sexton".task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
            priority, debounce, id, kind, queue, key, payload, meta)
        select seqs[i], moment, coalesce(run_ats[i], moment + "sexton".micros(delays[i]), moment), retentions[s], keep_ids[s],
            attempt_budgets[s], crash_budgets[s], priorities[s], debounces[s], ids[i], kinds[s], queues[s],
            keys[i], payloads[i], metas[i]::jsonb
        from (select i, shapes[i] as s from (select unnest(picks) i) i offset 0) p
        on conflict (id) do nothing;
        get diagnostics added = row_count;
        exit when added = cardinality(picks);
        -- Only a second statement sees the row that the insert lost a race to. Under REPEATABLE READ
        -- it can also see a task that has since been removed, beside the new one that took its ID.
        select array_agg(case when t.kind = kinds[shapes[i]] and coalesce(t.payload = payloads[i],
                t.digest = "sexton".fingerprint(payloads[i])) then i else -i end),
            bool_and(t.kind is not null)
        into taken, settled
        from unnest(picks) i
        left join lateral (select * from "sexton".task where id = ids[i] order by seq desc nulls last limit 1) t on true
        where t.seq is distinct from seqs[i];
        exit when settled and (independent or 0 < all (taken));
        -- Either there is a conflict, or an ID has come free since the insert and gets another try.
        delete from "sexton".task where seq = any (seqs);
        if settled then
            return taken;
        end if;
        taken := null;
    end loop;
    if taken is not null then
        picks := array(select unnest(picks) except select abs(unnest(taken)));
    end if;
    insert into "sexton".ready (seq, due, retention, step, rank, debounce, kind, queue, key)
    select seqs[i], greatest(moment, coalesce(run_ats[i], moment + "sexton".micros(delays[i]))), retentions[s], 1, 4 * priorities[s],
        debounces[s], kinds[s], queues[s], keys[i]
    from (select i, shapes[i] as s from (select unnest(picks) i order by 1) i offset 0) p;
    return taken;
end $$;
CREATE FUNCTION sexton.erase(seqs bigint[], states sexton.state[], only_expired boolean) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    doomed bigint[];
begin
    perform from "sexton".task where seq = any (seqs) order by seq for update;
    with closed as (
        select t.seq, t.kind, t.queue, e.state, e.at + "sexton".micros(t.retention) as expires_at
        from "sexton".task t, lateral (select state, at from "sexton".event where seq = t.seq order by step desc limit 1) e
        where t.seq = any (seqs) and e.state = any (states)
    ), ended as (
        select * from closed where not only_expired or expires_at <= moment
    ), put_off as (
        -- If the clock went back, a task's end is stamped later than its only expiry row allowed for.
        insert into "sexton".expiry (at, seqs)
        select expires_at, array_agg(seq) from closed where only_expired and expires_at > moment group by expires_at
    ), tallied as (
        insert into "sexton".tally (n, kind, queue, was, state, reason)
        select count(*), kind, queue, state, '', '' from ended group by kind, queue, state
    )
    select array_agg(seq) into doomed from ended;
    delete from "sexton".event where seq = any (doomed);
    delete from "sexton".progress where seq = any (doomed);
    delete from "sexton".task where seq = any (doomed) and keep_id = 0;
    update "sexton".task set digest = "sexton".fingerprint(payload), forget_at = moment + "sexton".micros(keep_id),
        seq = null, created_at = null, run_at = null, retention = null, keep_id = null, max_attempts = null,
        max_crashes = null, priority = null, debounce = null, queue = null, key = null, payload = null, meta = null
    where seq = any (doomed);
    return doomed;
end $$;
CREATE FUNCTION sexton.event_changed() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    raise 'history cannot be rewritten' using errcode = 'check_violation';
end $$;
CREATE FUNCTION sexton.evict(lock bigint, grace interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    holders integer[] := array(
        select pid from pg_locks
        where locktype = 'advisory' and granted and objsubid = 1 and pid <> pg_backend_pid()
          and database = (select oid from pg_database where datname = current_database())
          and (classid::bigint << 32 | objid::bigint) = lock);
begin
    perform pg_stat_clear_snapshot();
    perform pg_terminate_backend(a.pid) from unnest(holders) h, pg_stat_get_activity(h) a
    where coalesce(a.state, 'disabled') = 'disabled' or a.xact_start <= now() - grace;
exception when insufficient_privilege then
    null;
end $$;
CREATE FUNCTION sexton.fenced(the_name text, the_token bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if the_name = '' then
        return true;
    end if;
    perform from "sexton".lease where name = the_name and token = the_token and expires_at > clock_timestamp() for share;
    return found;
end $$;
CREATE FUNCTION sexton.fingerprint(payload bytea) RETURNS bytea
    LANGUAGE sql IMMUTABLE
    RETURN substr(sha256(payload), 1, 16);
CREATE FUNCTION sexton.fold_tallies() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    most constant integer := 20000;
    rows tid[];
begin
    if not pg_try_advisory_xact_lock("sexton".lock_key('fold', '')) then
        return false;
    end if;
    rows := array(select ctid from "sexton".tally limit most);
    insert into "sexton".point as p
    select at, sum(done), sum(failed), sum(retried), max(lag) from "sexton".tally_point where row_id = any (rows) group by at
    on conflict (at) do update set done = p.done + excluded.done, failed = p.failed + excluded.failed,
        retried = p.retried + excluded.retried, lag = greatest(p.lag, excluded.lag);
    with gone as (delete from "sexton".tally where ctid = any (rows) returning *)
    insert into "sexton".total as t
    select sum(n), kind, queue, was, state, reason from gone group by kind, queue, was, state, reason
    on conflict (kind, queue, was, state, reason) do update set n = t.n + excluded.n;
    delete from "sexton".point where at < clock_timestamp() - interval '24 hours';
    return cardinality(rows) = most;
end $$;
CREATE FUNCTION sexton.heads(kinds text[], queues text[]) RETURNS TABLE(kind text, queue text, rank smallint, due timestamp with time zone, seq bigint)
    LANGUAGE plpgsql
    AS $$
begin
    return query
    with recursive head(kind, queue, rank, due, seq) as (
        select k collate "C", q collate "C", (-32768)::smallint, null::timestamptz, null::bigint from unnest(kinds) k, unnest(queues) q
        union all
        select h.kind, h.queue, n.rank, n.due, n.seq
        from head h, lateral (
            select r.rank, r.due, r.seq from "sexton".ready r
            where r.kind = h.kind and r.queue = h.queue and r.rank > h.rank and r.due is not null
            order by r.rank, r.due, r.seq limit 1) n
    )
    select h.kind::text, h.queue::text, h.rank, h.due, h.seq from head h where h.seq is not null;
end $$;
CREATE FUNCTION sexton.hint(kind text, queue text, rank smallint, due timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    is_due boolean := due <= clock_timestamp();
    hints  text;
begin
    hints := set_config('sexton_tx.hints', concat(current_setting('sexton_tx.hints', true), format(e'%s\t%s\t%s\t%s\t%s\n',
        kind, queue, rank, "sexton".unix_micros(case when is_due then least(due, now()) else due end), is_due)), true);
end $$;
CREATE FUNCTION sexton.legal(was sexton.state, state sexton.state, reason sexton.reason) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    return case was
        when 'running' then case state
            when 'done' then reason = 'succeeded'
            when 'failed' then reason in ('error', 'panic', 'timeout', 'permanent', 'worker_lost')
            when 'pending' then reason in ('error', 'panic', 'timeout', 'worker_lost', 'snoozed', 'interrupted', 'unseen')
            when 'canceled' then reason = 'canceled'
            else false
        end
        when 'pending' then state = 'canceled' and reason in ('canceled', 'superseded')
        when 'done' then false
        else state = 'pending' and reason = 'retried'
    end;
end $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE sexton.task (
    seq bigint,
    created_at timestamp with time zone,
    run_at timestamp with time zone,
    retention bigint,
    keep_id bigint,
    forget_at timestamp with time zone,
    max_attempts integer,
    max_crashes smallint,
    priority smallint,
    debounce boolean,
    id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    queue text COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    payload bytea,
    meta jsonb,
    digest bytea,
    CONSTRAINT whole_or_marker CHECK (
CASE
    WHEN (seq IS NULL) THEN (digest IS NOT NULL)
    ELSE ((payload IS NOT NULL) AND (queue IS NOT NULL) AND (((max_attempts > 0) AND (max_crashes > 0)) IS TRUE))
END)
);
CREATE FUNCTION sexton.lock_key(purpose text, name text) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN hashtextextended(((purpose || ':'::text) || name), (('sexton.task'::regclass)::oid)::bigint);
CREATE FUNCTION sexton.micros(n bigint) RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN ((n)::double precision * '00:00:00.000001'::interval);
CREATE FUNCTION sexton.mourn(seqs bigint[], followed bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
begin
    with dead as (
        select t.*, e.attempt, coalesce(e.error, '') as error
        from "sexton".task t, lateral (select * from "sexton".event where seq = t.seq order by step desc limit 1) e
        where t.seq = any (seqs)
        order by t.seq
    ), alerted as (
        insert into "sexton".alert (type, kind, task_id, error)
        select 'task_failed', kind, id, left(error, 1000) from dead
    ), added as (
        insert into "sexton".task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
            priority, debounce, id, kind, queue, payload, meta)
        select nextval('"sexton".task_seq'), moment, moment, retention, 0, 25, 5,
            priority, false, format('sexton:failed:%s:%s', seq, attempt), kind || ':failed', queue, payload,
            coalesce(meta, '{}') || jsonb_build_object('sexton:failed:id', id, 'sexton:failed:error', error)
        from dead where seq = any (followed)
        returning seq, retention, priority, kind, queue
    )
    insert into "sexton".ready (seq, due, retention, step, rank, debounce, kind, queue)
    select seq, moment, retention, 1, 4 * priority, false, kind, queue from added;
end $$;
CREATE FUNCTION sexton.open_incidents(the_watch text, keys text[], task_ids text[], payloads bytea[], the_budget integer, read_at timestamp with time zone, reopen boolean, fence text, fence_token bigint) RETURNS integer[]
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    picks  integer[] := '{}';
    opened integer := 0;
    known  "sexton".incident;
    i      integer;
begin
    if not "sexton".fenced(fence, fence_token) then
        return null;
    end if;
    -- In the order of the keys, so that two scans that meet do not deadlock.
    for i in select n from unnest(keys) with ordinality k(key, n) order by key collate "C" loop
        insert into "sexton".incident as old (opened_at, seen_at, calls, budget, watch, key, status, task_id, payload)
        values (moment, moment, 0, the_budget, the_watch, keys[i], 'open', task_ids[i], payloads[i])
        on conflict (watch, key) do update set seen_at = greatest(old.seen_at, moment)
        returning * into known;
        if known.task_id = task_ids[i] then
            opened := opened + 1;
        elsif reopen and "sexton".standing(known.task_id) <> 'pending' or known.status = 'resolved' and known.ended_at <= read_at then
            update "sexton".incident set status = 'open', ended_at = null, task_id = task_ids[i], payload = payloads[i],
                opened_at = moment, calls = 0, budget = the_budget
            where watch = the_watch and key = keys[i];
            opened := opened + 1;
        elsif known.status = 'compensated' and known.ended_at <= read_at then
            update "sexton".incident set status = 'open', ended_at = null, task_id = task_ids[i], payload = payloads[i]
            where watch = the_watch and key = keys[i];
        else
            continue;
        end if;
        picks := picks || i;
    end loop;
    insert into "sexton".tally (n, kind, queue, was, state, reason) select opened, the_watch, '', '', '', 'opened' where opened > 0;
    return picks;
end $$;
CREATE FUNCTION sexton.park(the_kind text, keys text[], seqs bigint[], moment timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    most  constant integer := 4000;
    moved integer;
begin
    update "sexton".ready set parked = true, due = null
    where ctid = any (array(
        select r.ctid from unnest(keys, seqs) b(key, seq), lateral (
            select ctid from "sexton".ready
            where kind = the_kind and key = b.key and not parked and seq >= b.seq
              and coalesce(due, moment) <= moment -- written so that it cannot pick the lane index
            order by seq for update skip locked) r
        limit most));
    get diagnostics moved = row_count;
    return moved < most;
end $$;
CREATE FUNCTION sexton.past(the_seq bigint) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
begin
    return (
        select jsonb_build_object(
            'Attempt', attempt, 'Failures', failures, 'Crashes', crashes, 'OutcomeUnknown', unknown, 'Again', "sexton".unix_micros(run_at),
            'LastError', (select error from "sexton".event where seq = the_seq and error is not null order by step desc limit 1))
            || coalesce((select jsonb_build_object('Saved', encode(checkpoint, 'base64'), 'Progress', jsonb_build_object('Done', done, 'Total', total, 'Note', note))
                from "sexton".progress where seq = the_seq), '{}')
        from "sexton".event where seq = the_seq order by step desc limit 1);
end $$;
CREATE FUNCTION sexton.prune(most integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz := clock_timestamp();
    batch   record;
    batches tid[] := '{}';
    seqs    bigint[] := '{}';
    markers integer;
    alerts  integer;
    cursors integer;
    leases  integer;
begin
    for batch in select ctid, e.at, e.seqs from "sexton".expiry e where at <= moment order by at for update skip locked loop
        batches := batches || batch.ctid;
        seqs := seqs || batch.seqs;
        exit when cardinality(seqs) >= most;
    end loop;
    if cardinality(seqs) > 0 then
        delete from "sexton".expiry where ctid = any (batches);
        if cardinality(seqs) > 2 * most then
            insert into "sexton".expiry (at, seqs) values (batch.at, seqs[most + 1:]);
            seqs := seqs[:most];
        end if;
        perform "sexton".erase(seqs, '{done,canceled}', true);
    end if;
    delete from "sexton".task where ctid = any (array(
        select ctid from "sexton".task where forget_at <= moment order by forget_at limit most for update skip locked));
    get diagnostics markers = row_count;
    delete from "sexton".alert where ctid = any (array(
        select ctid from (select ctid, at from "sexton".alert order by id limit most) a where at < moment - interval '168 hours'));
    get diagnostics alerts = row_count;
    delete from "sexton".cursor where ctid = any (array(
        select ctid from "sexton".cursor where expires_at <= moment limit most for update skip locked));
    get diagnostics cursors = row_count;
    delete from "sexton".lease where ctid = any (array(
        select ctid from "sexton".lease where expires_at <= moment - interval '24 hours' limit most for update skip locked));
    get diagnostics leases = row_count;
    delete from "sexton".pause where ctid = any (array(
        select ctid from "sexton".pause where until <= moment for update skip locked));
    return "sexton".fold_tallies() or greatest(cardinality(seqs), markers, alerts, cursors, leases) >= most;
end $$;
CREATE FUNCTION sexton.ready_added() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
declare
    lane    record;
    ignored text;
begin
    for lane in
        select g.*, exists (select from "sexton".running where seq between low and high)
                 or exists (select from "sexton".event where seq between low and high) as overlaps
        from (select kind, queue, rank, min(due) as due, min(seq) as low, max(seq) as high, count(*) filter (where step = 1) as fresh
              from added group by 1, 2, 3) g
    loop
        if lane.fresh > 0 then
            insert into "sexton".tally (n, kind, queue, was, state, reason) values (lane.fresh, lane.kind, lane.queue, '', 'pending', 'enqueued');
        end if;
        if lane.overlaps then
            perform from added a
            left join lateral (select step, state from "sexton".event where seq = a.seq order by step desc limit 1) e on true
            where (a.kind, a.queue, a.rank) = (lane.kind, lane.queue, lane.rank)
              and (a.step <> coalesce(e.step, 0) + 1 or e.state <> 'pending'
                   or (select true from "sexton".running where seq = a.seq));
            if found then
                raise 'a task that is running or has ended cannot be pending too' using errcode = 'check_violation';
            end if;
        end if;
        ignored := "sexton".hint(lane.kind, lane.queue, lane.rank, lane.due);
    end loop;
    return null;
end $$;
CREATE FUNCTION sexton.recover(message text, most integer) RETURNS TABLE(id text, kind text, attempt integer, worker text, state text)
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_column
declare
    moment timestamptz := clock_timestamp();
    lapsed record;
    moved  integer;
begin
    for lapsed in
        select * from "sexton".worker where ended or seen_at + "sexton".micros(lease) <= moment
        order by started_at for update skip locked
    loop
        if not lapsed.ended and lapsed.doubted_at is null then
            update "sexton".worker set doubted_at = moment where id = lapsed.id;
        elsif most > 0 and (lapsed.ended or lapsed.doubted_at + "sexton".micros(lapsed.lease / 4) <= moment) then
            update "sexton".worker set ended = true where id = lapsed.id and not ended;
            perform "sexton".evict("sexton".lock_key('exchange', lapsed.id), least("sexton".micros(lapsed.lease / 4), '1 s')),
                "sexton".evict("sexton".lock_key('complete', lapsed.id), '0');
            -- The gathering comes first, so that the lookups below see the new events.
            declare
                seqs bigint[] := array(select b.seq from "sexton".take_back(lapsed.id, null, 'worker_lost', message, most) b);
            begin
                return query
                select t.id::text, t.kind::text, e.attempt, lapsed.id::text, e.state::text
                from "sexton".task t, lateral (select * from "sexton".event where seq = t.seq order by step desc limit 1) e
                where t.seq = any (seqs) order by t.seq;
                most := most - cardinality(seqs);
            end;
            perform "sexton".bury(lapsed.id);
        end if;
    end loop;
    perform "sexton".unpark(array(
        with recursive kinds(kind) as (
            select min(kind) from "sexton".freed
            union all
            select (select min(f.kind) from "sexton".freed f where f.kind > k.kind) from kinds k where k.kind is not null
        )
        select kind from kinds where kind is not null));
end $$;
CREATE FUNCTION sexton.requeue(seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into "sexton".ready (seq, due, retention, step, rank, debounce, kind, queue, key, attempt, failures, crashes, unknown)
    select t.seq, e.run_at, t.retention, e.step + 1,
        4 * t.priority + case
            when e.crashes > 0 and e.crashes >= least(3, t.max_crashes - 1) then 2
            when e.reason in ('interrupted', 'unseen', 'worker_lost') then 1
            else 0
        end,
        t.debounce, t.kind, t.queue, t.key, e.attempt, e.failures, e.crashes, e.unknown
    from "sexton".task t, lateral (select * from "sexton".event where seq = t.seq order by step desc limit 1) e
    where t.seq = any (seqs);
end $$;
CREATE FUNCTION sexton.require_format(code integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if code < 1 then
        raise 'the database has format 1, which is too new for this version of Sexton: upgrade the program' using errcode = 'SX001';
    elsif code > 1 then
        raise 'the database has format 1, and this version of Sexton needs %: run Migrate', code using errcode = 'SX001';
    end if;
end $$;
CREATE FUNCTION sexton.retry(seqs bigint[], states sexton.state[], who text, why text) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz;
    changed bigint[];
begin
    perform from "sexton".task where seq = any (seqs) order by seq for update;
    moment := clock_timestamp();
    with ended as (
        select t.kind, t.queue, e.*
        from "sexton".task t, lateral (select * from "sexton".event where seq = t.seq order by step desc limit 1) e
        where t.seq = any (seqs) and e.state in ('failed', 'canceled') and e.state = any (states)
    ), recorded as (
        insert into "sexton".event (seq, at, run_at, step, attempt, failures, was, state, reason, crashes, unknown, actor, note)
        select seq, greatest(moment, at), greatest(moment, at), step + 1, attempt, 0, state, 'pending', 'retried', 0, unknown, who, why
        from ended
    ), tallied as (
        insert into "sexton".tally (n, kind, queue, was, state, reason)
        select count(*), kind, queue, state, 'pending', 'retried' from ended group by kind, queue, state
    )
    select array_agg(seq) into changed from ended;
    perform "sexton".requeue(changed);
    return changed;
end $$;
CREATE FUNCTION sexton.review_incidents(the_watch text, forget timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
begin
    update "sexton".incident set ended_at = clock_timestamp(), status = case
        when status <> 'open' then status
        when "sexton".standing(task_id) = 'done' then 'compensated'
        else 'halted' end
    where ctid = any (array(
        select ctid from "sexton".incident
        where watch = the_watch and ended_at is null and "sexton".standing(task_id) <> 'pending' for update skip locked));
    delete from "sexton".incident where ctid = any (array(
        select ctid from "sexton".incident
        where watch = the_watch and ended_at <= forget and seen_at < forget and "sexton".standing(task_id) <> 'pending'
        for update skip locked));
    return clock_timestamp();
end $$;
CREATE FUNCTION sexton.rivals() RETURNS xid[]
    LANGUAGE plpgsql STABLE
    AS $$
declare
    snapshot pg_snapshot := pg_current_snapshot();
    unlisted bigint := pg_snapshot_xmax(snapshot)::text;
begin
    return array_remove(array(
        select pg_snapshot_xip(snapshot)::xid union all select generate_series(unlisted, unlisted + 31)::text::xid8::xid
    ), pg_current_xact_id_if_assigned()::xid);
end $$;
CREATE FUNCTION sexton.running_added() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    if (select case
            when max(a.seq) - min(a.seq) < 2 * count(*) and not exists (select from "sexton".ready where seq between min(a.seq) and max(a.seq)) then false
            else exists (select from "sexton".ready where seq = any (array(select seq from added)))
        end from added a)
    then
        raise 'a pending task cannot be running too' using errcode = 'check_violation';
    end if;
    return null;
end $$;
CREATE FUNCTION sexton.settle(seqs bigint[], tokens bigint[], reasons text[], errors text[], stacks text[], delays bigint[], who text, why text, OUT pending bigint[], OUT failed bigint[], OUT canceled bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment   timestamptz := clock_timestamp();
    followed bigint[];
begin
    with gone as (
        delete from "sexton".running
        where seq = any (seqs) and token = tokens[width_bucket(seq, (select seqs[:]))]
        returning *, width_bucket(seq, (select seqs[:])) as i
    ), judged as materialized (
        select g.*, case reason
            when 'canceled' then 'canceled'::"sexton".state
            when 'permanent' then 'failed'
            when 'worker_lost' then case
                when crashes + 1 >= (select max_crashes from "sexton".task where seq = g.seq) then 'failed'::"sexton".state else 'pending' end
            else case
                when reason in ('error', 'panic', 'timeout')
                    and failures + 1 >= (select max_attempts from "sexton".task where seq = g.seq) then 'failed'::"sexton".state else 'pending' end
        end as state
        from (select *, reasons[i]::"sexton".reason as reason from gone) g
    ), recorded as (
        insert into "sexton".event (seq, at, started_at, run_at, step, attempt, failures, was, state, reason, crashes,
            unknown, worker, error, stack, actor, note)
        select seq, greatest(moment, started_at), started_at,
            case when state = 'pending' then greatest(moment, started_at) + "sexton".micros(coalesce(delays[i], 0)) end,
            step, attempt, failures + (reason in ('error', 'panic', 'timeout', 'permanent'))::integer, 'running', state, reason,
            crashes + (reason = 'worker_lost')::integer,
            unknown or reason in ('worker_lost', 'interrupted', 'timeout', 'canceled'),
            worker, errors[i], stacks[i], who, why
        from judged
    ), freed as (
        insert into "sexton".freed (key_limit, kind, keys)
        select key_limit, kind, array_agg(key) from judged where key is not null group by key_limit, kind
    ), groups as materialized (
        select kind, queue, state, reason, retention, on_failed, array_agg(seq) as members, max(started_at - due) as lag
        from judged group by kind, queue, state, reason, retention, on_failed
    ), expiring as (
        insert into "sexton".expiry (at, seqs)
        select moment + "sexton".micros(retention), members from groups where state = 'canceled' and retention is not null
    ), tallied as (
        insert into "sexton".tally (at, n, lag, kind, queue, was, state, reason)
        select moment, cardinality(members), extract(epoch from lag) * 1000000, kind, queue, 'running', state, reason from groups
    )
    select array_agg(seq) filter (where state = 'pending'),
        array_agg(seq) filter (where state = 'failed'), array_agg(seq) filter (where state = 'canceled'),
        array_agg(seq) filter (where state = 'failed' and on_failed)
    into pending, failed, canceled, followed
    from judged;
    if pending is not null then
        perform "sexton".requeue(pending);
    end if;
    if failed is not null then
        perform "sexton".mourn(failed, followed);
    end if;
end $$;
CREATE FUNCTION sexton.signal(word text) RETURNS text
    LANGUAGE sql
    RETURN set_config('sexton_tx.hints'::text, concat(current_setting('sexton_tx.hints'::text, true), word, '
'), true);
CREATE FUNCTION sexton.standing(task_id text) RETURNS sexton.state
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce((
        select coalesce((select state from "sexton".event where seq = t.seq order by step desc limit 1), 'pending')
        from "sexton".task t where t.id = task_id and t.payload is not null), 'done');
end $$;
CREATE FUNCTION sexton.step_incident(the_watch text, the_key text, the_seq bigint, the_token bigint, step text, message text) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    known "sexton".incident;
begin
    perform from "sexton".running where seq = the_seq and token = the_token for key share;
    if not found then
        return 'lost';
    end if;
    select * into known from "sexton".incident
    where watch = the_watch and key = the_key and task_id = (select id from "sexton".task where seq = the_seq) for update;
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
                insert into "sexton".alert (type, task_id, watch, key, error)
                values ('incident_abandoned', known.task_id, the_watch, the_key, left(message, 1000));
                insert into "sexton".tally (n, kind, queue, was, state, reason) values (1, the_watch, '', '', '', 'abandoned');
        end case;
    end if;
    update "sexton".incident set status = known.status, calls = known.calls, ended_at = null
    where watch = the_watch and key = the_key and (status, calls, ended_at) is distinct from (known.status, known.calls, null);
    return 'ok';
end $$;
CREATE FUNCTION sexton.succeed(seqs bigint[], tokens bigint[], results bytea[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    batch  record;
    done   bigint[];
begin
    for batch in
        with gone as (
            delete from "sexton".running
            where seq = any (seqs) and token = tokens[width_bucket(seq, (select seqs[:]))]
            returning seq, due, started_at, retention, step, attempt, failures, crashes, unknown, key_limit, worker, kind, queue, key
        ), recorded as (
            insert into "sexton".event (seq, at, started_at, step, attempt, failures, was, state, reason, crashes, unknown, worker, result)
            select seq, greatest(moment, started_at), started_at, step, attempt, failures, 'running', 'done', 'succeeded', crashes, unknown,
                worker, case when results is not null then results[width_bucket(seq, seqs)] end
            from gone
        )
        select kind, queue, retention, key_limit, array_agg(seq) as members, max(started_at - due) as lag,
            array_agg(key) filter (where key is not null) as keys
        from gone group by kind, queue, retention, key_limit
    loop
        done := done || batch.members;
        insert into "sexton".tally (at, n, lag, kind, queue, was, state, reason)
        values (moment, cardinality(batch.members), extract(epoch from batch.lag) * 1000000, batch.kind, batch.queue, 'running', 'done', 'succeeded');
        if batch.retention is not null then
            insert into "sexton".expiry (at, seqs) values (moment + "sexton".micros(batch.retention), batch.members);
        end if;
        if batch.keys is not null then
            insert into "sexton".freed (key_limit, kind, keys) values (batch.key_limit, batch.kind, batch.keys);
        end if;
    end loop;
    return done;
end $$;
CREATE FUNCTION sexton.supersede(the_kind text, picked tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".withdraw(array(
        select old.seq
        from (select distinct key from "sexton".ready where ctid = any (picked) and debounce) k,
            lateral (select seq from "sexton".ready where kind = the_kind and key = k.key and debounce order by seq desc offset 1) old
    ), 'superseded', null, null);
end $$;
CREATE FUNCTION sexton.take_back(the_worker text, the_token bigint, cause text, message text, most integer) RETURNS TABLE(seq bigint, state text)
    LANGUAGE plpgsql
    AS $$
declare
    seqs   bigint[];
    tokens bigint[];
    ends   record;
begin
    select array_agg(r.seq order by r.seq), array_agg(r.token order by r.seq) into seqs, tokens
    from (select h.seq, h.token from "sexton".running h where h.worker = the_worker and h.token = coalesce(the_token, h.token)
          order by h.seq limit most for update skip locked) r;
    if seqs is not null then
        ends := "sexton".settle(seqs, tokens, array_fill(cause, array[cardinality(seqs)]),
            array_fill(message, array[cardinality(seqs)]), null, null, null, null);
        return query select unnest(ends.pending), 'pending' union all select unnest(ends.failed), 'failed';
    end if;
end $$;
CREATE FUNCTION sexton.task_deleted() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".change('cancel', array[old.id], '', session_user, 'deleted');
    perform "sexton".change('delete', array[old.id], '', '', '');
    return old;
end $$;
CREATE FUNCTION sexton.unix_micros(t timestamp with time zone) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN ((EXTRACT(epoch FROM t) * (1000000)::numeric))::bigint;
CREATE FUNCTION sexton.unpark(kinds text[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    the_kind text;
    all_open boolean := true;
begin
    foreach the_kind in array kinds loop
        continue when not exists (select from "sexton".freed where kind = the_kind);
        if not pg_try_advisory_xact_lock("sexton".lock_key('gate', the_kind)) then
            all_open := false;
            continue;
        end if;
        declare
            moment timestamptz := clock_timestamp();
            lane   record;
        begin
            for lane in
                with recursive freed as (
                    delete from "sexton".freed where kind = the_kind returning keys, coalesce(key_limit, 1000) as key_limit
                ), keys as (
                    select key, count(*) as n, max(key_limit) as key_limit, bool_and(key_limit = 1) as in_turn
                    from freed, unnest(keys) key group by key
                ), lanes(key, room, queue, rank) as (
                    select key, greatest(n, key_limit - (select count(*) from "sexton".running where kind = the_kind and key = k.key)),
                        '' collate "C", (-32768)::smallint
                    from keys k where not in_turn
                    union all
                    select l.key, l.room, p.queue, p.rank from lanes l, lateral (
                        select queue, rank from "sexton".ready
                        where kind = the_kind and key = l.key and due is null and (queue, rank) > (l.queue, l.rank)
                        order by queue, rank limit 1) p
                ), unparked as (
                    update "sexton".ready set parked = false, due = moment
                    where ctid = any (array(
                        select p.ctid from keys k, lateral (
                            select ctid from "sexton".ready where kind = the_kind and key = k.key and parked
                            order by seq limit k.n for update) p
                        where k.in_turn
                        union all
                        select p.ctid from lanes l, lateral (
                            select ctid from "sexton".ready
                            where kind = the_kind and key = l.key and queue = l.queue and rank = l.rank and due is null
                            order by seq limit l.room for update) p
                        where l.queue <> ''))
                    returning queue, rank
                )
                select distinct queue, rank from unparked
            loop
                perform "sexton".hint(the_kind, lane.queue, lane.rank, moment);
            end loop;
        end;
    end loop;
    return all_open;
end $$;
CREATE FUNCTION sexton.void_claim(the_worker text, the_token bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    exchanges constant bigint := "sexton".lock_key('exchange', the_worker);
begin
    -- The lost exchange may still be open, stuck in a reply that nobody reads.
    begin
        perform set_config('lock_timeout', '2s', true), pg_advisory_xact_lock(exchanges);
    exception when lock_not_available then
        perform "sexton".evict(exchanges, '0'), set_config('lock_timeout', '2s', true), pg_advisory_xact_lock(exchanges);
    end;
    update "sexton".worker set voided = greatest(voided, the_token) where id = the_worker;
    perform "sexton".take_back(the_worker, the_token, 'unseen', null, null);
    return not exists (select from "sexton".running where worker = the_worker and token = the_token);
end $$;
CREATE FUNCTION sexton.withdraw(seqs bigint[], cause sexton.reason, who text, why text) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    moment    timestamptz := clock_timestamp();
    withdrawn bigint[];
begin
    with gone as (
        delete from "sexton".ready where seq = any (seqs) returning *
    ), recorded as (
        insert into "sexton".event (seq, at, step, attempt, failures, was, state, reason, crashes, unknown, actor, note)
        select seq, greatest(moment, (select at from "sexton".event where seq = g.seq and step = g.step - 1)), step,
            coalesce(attempt, 0), coalesce(failures, 0), 'pending', 'canceled', cause, coalesce(crashes, 0), coalesce(unknown, false), who, why
        from gone g
    ), freed as (
        insert into "sexton".freed (key_limit, kind, keys)
        select 0, kind, array_agg(key) from gone where key is not null and not parked group by kind
    ), expiring as (
        insert into "sexton".expiry (at, seqs)
        select moment + "sexton".micros(retention), array_agg(seq) from gone where retention is not null group by retention
    ), tallied as (
        insert into "sexton".tally (n, kind, queue, was, state, reason)
        select count(*), kind, queue, 'pending', 'canceled', cause from gone group by kind, queue
    )
    select array_agg(seq) into withdrawn from gone;
    return withdrawn;
end $$;
CREATE FUNCTION sexton.worker_removed() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    if exists (select from "sexton".running where worker = old.id) then
        raise 'worker % still has running tasks', old.id using errcode = 'foreign_key_violation';
    end if;
    return old;
end $$;
CREATE TABLE sexton.alert (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    type text NOT NULL,
    kind text,
    task_id text,
    watch text,
    key text,
    error text
);
ALTER TABLE sexton.alert ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sexton.alert_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sexton.bucket (
    kind text NOT NULL COLLATE pg_catalog."C",
    full_at timestamp with time zone NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE sexton.cursor (
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    state bytea,
    expires_at timestamp with time zone
)
WITH (fillfactor='50');
CREATE TABLE sexton.event (
    seq bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    run_at timestamp with time zone,
    step integer NOT NULL,
    attempt integer NOT NULL,
    failures integer NOT NULL,
    was sexton.state NOT NULL,
    state sexton.state NOT NULL,
    reason sexton.reason NOT NULL,
    crashes smallint NOT NULL,
    unknown boolean NOT NULL,
    worker text COLLATE pg_catalog."C",
    error text,
    stack text,
    actor text,
    note text,
    result bytea,
    CONSTRAINT legal_transition CHECK (
CASE
    WHEN (was = 'running'::sexton.state) THEN ((started_at IS NOT NULL) AND (worker IS NOT NULL) AND (((state = 'done'::sexton.state) AND (reason = 'succeeded'::sexton.reason)) OR sexton.legal(was, state, reason)))
    ELSE sexton.legal(was, state, reason)
END)
);
CREATE TABLE sexton.expiry (
    at timestamp with time zone NOT NULL,
    seqs bigint[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);
ALTER TABLE ONLY sexton.expiry ALTER COLUMN seqs SET STORAGE EXTERNAL;
ALTER TABLE ONLY sexton.expiry REPLICA IDENTITY FULL;
CREATE TABLE sexton.freed (
    key_limit integer,
    kind text NOT NULL COLLATE pg_catalog."C",
    keys text[] NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);
ALTER TABLE ONLY sexton.freed ALTER COLUMN keys SET STORAGE EXTERNAL;
ALTER TABLE ONLY sexton.freed REPLICA IDENTITY FULL;
CREATE TABLE sexton.running (
    seq bigint NOT NULL,
    token bigint NOT NULL,
    due timestamp with time zone NOT NULL,
    started_at timestamp with time zone NOT NULL,
    retention bigint,
    step integer NOT NULL,
    attempt integer NOT NULL,
    failures integer NOT NULL,
    crashes smallint NOT NULL,
    unknown boolean NOT NULL,
    counted boolean NOT NULL,
    on_failed boolean NOT NULL,
    key_limit integer,
    worker text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);
CREATE VIEW sexton.history AS
 SELECT t.id,
    h."position",
    h.at,
    h.from_state,
    h.to_state,
    h.reason,
    h.attempt,
    h.worker,
    h.error,
    h.stack,
    h.actor,
    h.note
   FROM sexton.task t,
    LATERAL ( SELECT 0 AS "position",
            t.created_at AS at,
            NULL::text AS from_state,
            'pending'::text AS to_state,
            'enqueued'::text AS reason,
            0 AS attempt,
            NULL::text AS worker,
            NULL::text AS error,
            NULL::text AS stack,
            NULL::text AS actor,
            NULL::text AS note
        UNION ALL
         SELECT ((2 * claims.step) - 1),
            claims.started_at,
            'pending'::text,
            'running'::text,
            'claimed'::text,
            claims.attempt,
            claims.worker,
            NULL::text,
            NULL::text,
            NULL::text,
            NULL::text
           FROM ( SELECT event.step,
                    event.started_at,
                    event.attempt,
                    event.worker
                   FROM sexton.event
                  WHERE ((event.seq = t.seq) AND (event.was = 'running'::sexton.state))
                UNION ALL
                 SELECT running.step,
                    running.started_at,
                    running.attempt,
                    running.worker
                   FROM sexton.running
                  WHERE (running.seq = t.seq)) claims
        UNION ALL
         SELECT (2 * event.step),
            event.at,
            (event.was)::text AS was,
            (event.state)::text AS state,
            (event.reason)::text AS reason,
            event.attempt,
            event.worker,
            event.error,
            event.stack,
            event.actor,
            event.note
           FROM sexton.event
          WHERE (event.seq = t.seq)) h
  WHERE (t.seq IS NOT NULL);
CREATE TABLE sexton.incident (
    opened_at timestamp with time zone NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    calls integer NOT NULL,
    budget integer NOT NULL,
    watch text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    task_id text NOT NULL COLLATE pg_catalog."C",
    payload bytea NOT NULL,
    CONSTRAINT incident_status_check CHECK ((status = ANY (ARRAY['open'::text, 'compensated'::text, 'resolved'::text, 'abandoned'::text, 'halted'::text]))),
    CONSTRAINT within_budget CHECK (((calls >= 0) AND (calls <= budget)))
)
WITH (fillfactor='80');
CREATE TABLE sexton.lease (
    name text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL,
    token bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE sexton.migration (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE sexton.pause (
    scope text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    actor text NOT NULL,
    note text NOT NULL,
    at timestamp with time zone NOT NULL,
    until timestamp with time zone,
    CONSTRAINT only_snoozes_end CHECK (((scope = 'snooze'::text) = (until IS NOT NULL))),
    CONSTRAINT pause_scope_check CHECK ((scope = ANY (ARRAY['kind'::text, 'queue'::text, 'snooze'::text])))
);
CREATE TABLE sexton.point (
    at timestamp with time zone NOT NULL,
    done bigint NOT NULL,
    failed bigint NOT NULL,
    retried bigint NOT NULL,
    lag bigint NOT NULL
);
CREATE TABLE sexton.progress (
    seq bigint NOT NULL,
    done bigint,
    total bigint,
    note text,
    checkpoint bytea
)
WITH (fillfactor='70');
CREATE TABLE sexton.ready (
    seq bigint NOT NULL,
    due timestamp with time zone,
    retention bigint,
    step integer NOT NULL,
    rank smallint NOT NULL,
    parked boolean DEFAULT false NOT NULL,
    debounce boolean NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    attempt integer,
    failures integer,
    crashes smallint,
    unknown boolean,
    CONSTRAINT due_or_parked CHECK ((parked = (due IS NULL)))
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);
CREATE TABLE sexton.tally (
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    n bigint NOT NULL,
    lag bigint,
    kind text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    was text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);
ALTER TABLE ONLY sexton.tally REPLICA IDENTITY FULL;
CREATE VIEW sexton.tally_point AS
 SELECT tally.ctid AS row_id,
    date_bin('00:00:10'::interval, tally.at, '1970-01-01 00:00:00+00'::timestamp with time zone) AS at,
        CASE
            WHEN (tally.state = 'done'::text) THEN tally.n
            ELSE (0)::bigint
        END AS done,
        CASE
            WHEN (tally.state = 'failed'::text) THEN tally.n
            ELSE (0)::bigint
        END AS failed,
        CASE
            WHEN ((tally.state = 'pending'::text) AND (tally.reason = ANY (ARRAY['error'::text, 'panic'::text, 'timeout'::text, 'worker_lost'::text]))) THEN tally.n
            ELSE (0)::bigint
        END AS retried,
    tally.lag
   FROM sexton.tally
  WHERE (tally.was = 'running'::text);
CREATE SEQUENCE sexton.task_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE VIEW sexton.task_state AS
 SELECT t.id,
    t.seq,
    t.kind,
    t.queue,
    t.key,
    t.priority,
    t.payload,
    t.meta,
        CASE
            WHEN (r.seq IS NOT NULL) THEN 'running'::text
            ELSE COALESCE((e.state)::text, 'pending'::text)
        END AS state,
    COALESCE(r.attempt, e.attempt, 0) AS attempt,
    COALESCE(e.failures, 0) AS failures,
    t.max_attempts,
    COALESCE((e.crashes)::integer, 0) AS crashes,
    t.max_crashes,
    COALESCE(e.unknown, false) AS outcome_unknown,
    ( SELECT event.error
           FROM sexton.event
          WHERE ((event.seq = t.seq) AND (event.error IS NOT NULL))
          ORDER BY event.step DESC
         LIMIT 1) AS last_error,
    t.created_at,
    COALESCE(( SELECT event.run_at
           FROM sexton.event
          WHERE ((event.seq = t.seq) AND (event.run_at IS NOT NULL))
          ORDER BY event.step DESC
         LIMIT 1), t.run_at) AS run_at,
    r.started_at,
    r.worker,
        CASE
            WHEN (e.state <> 'pending'::sexton.state) THEN e.at
            ELSE NULL::timestamp with time zone
        END AS ended_at,
    e.result,
    p.done AS progress_done,
    p.total AS progress_total,
    p.note AS progress_note,
    p.checkpoint
   FROM (((sexton.task t
     LEFT JOIN LATERAL ( SELECT running.seq,
            running.token,
            running.due,
            running.started_at,
            running.retention,
            running.step,
            running.attempt,
            running.failures,
            running.crashes,
            running.unknown,
            running.counted,
            running.on_failed,
            running.key_limit,
            running.worker,
            running.kind,
            running.queue,
            running.key
           FROM sexton.running
          WHERE (running.seq = t.seq)
         LIMIT 1) r ON (true))
     LEFT JOIN LATERAL ( SELECT event.seq,
            event.at,
            event.started_at,
            event.run_at,
            event.step,
            event.attempt,
            event.failures,
            event.was,
            event.state,
            event.reason,
            event.crashes,
            event.unknown,
            event.worker,
            event.error,
            event.stack,
            event.actor,
            event.note,
            event.result
           FROM sexton.event
          WHERE (event.seq = t.seq)
          ORDER BY event.step DESC
         LIMIT 1) e ON (true))
     LEFT JOIN LATERAL ( SELECT progress.seq,
            progress.done,
            progress.total,
            progress.note,
            progress.checkpoint
           FROM sexton.progress
          WHERE (progress.seq = t.seq)
         LIMIT 1) p ON (true))
  WHERE (t.seq IS NOT NULL);
CREATE VIEW sexton.tasks AS
 SELECT task_state.id,
    task_state.seq,
    task_state.kind,
    task_state.queue,
    task_state.key,
    task_state.priority,
    task_state.state,
    task_state.attempt,
    task_state.failures,
    task_state.max_attempts,
    task_state.crashes,
    task_state.max_crashes,
    task_state.outcome_unknown,
    task_state.last_error,
    task_state.created_at,
    task_state.run_at,
    task_state.started_at,
    task_state.worker,
    task_state.ended_at,
    convert_from(task_state.payload, 'UTF8'::name) AS payload,
    task_state.meta,
    convert_from(task_state.result, 'UTF8'::name) AS result
   FROM sexton.task_state;
CREATE TABLE sexton.total (
    n bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    was text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='50');
CREATE TABLE sexton.worker (
    id text NOT NULL COLLATE pg_catalog."C",
    lease bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    doubted_at timestamp with time zone,
    ended boolean DEFAULT false NOT NULL,
    voided bigint DEFAULT 0 NOT NULL,
    kinds text[] NOT NULL,
    terms jsonb NOT NULL
)
WITH (fillfactor='50');
INSERT INTO sexton.alert OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-26 04:46:16.564636+00', 'incident_abandoned', NULL, '06hb1ay3vcnrv0da9b7yevpnrw', 'orders', 'abandoned', 'still stuck after 2 calls of Compensate: the gateway is down');
INSERT INTO sexton.alert OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-26 04:46:17.075562+00', 'task_failed', 'work', 'failed', NULL, NULL, 'declined');
INSERT INTO sexton.cursor VALUES ('watch/orders	1	0', 10, '\x7b227761746368223a226f7264657273222c227368617264223a302c22736861726473223a312c226576657279223a35303030303030302c2273696e6365223a22323032362d31322d32365430343a34363a31362e3533373236315a222c22626567616e223a22323032362d31322d32365430343a34363a31362e3936393538325a222c22656e646564223a22323032362d31322d32365430343a34363a31362e3937303433383039355a222c22726f7773223a322c227472696564223a22323032362d31322d32365430343a34363a31362e3937303433383039355a227d', '2026-12-27 04:46:17.020684+00');
INSERT INTO sexton.cursor VALUES ('cron/reports', 2, '\x7b22646566696e6974696f6e223a227265706f7274734061313566383537303532616661313263222c2263726f6e223a2243524f4e5f545a3d55544320406576657279203173222c226b696e64223a227265706f7274222c227468726f756768223a22323032362d31322d32365430343a34363a31375a222c226e657874223a22323032362d31322d32365430343a34363a31385a222c226c6173745f7469636b223a22323032362d31322d32365430343a34363a31375a222c226c6173745f7461736b223a22736578746f6e3a63726f6e3a7265706f7274733a323032362d31322d32365430343a34363a31375a227d', '2027-03-26 04:46:18.000489+00');
INSERT INTO sexton.event VALUES (1, '2026-12-26 04:46:16.553971+00', '2026-12-26 04:46:16.546117+00', '2026-12-26 04:46:16.553971+00', 1, 1, 1, 'running', 'pending', 'error', 0, false, 'fixture/h62kjsessf', 'the gateway is down', NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (1, '2026-12-26 04:46:16.562563+00', '2026-12-26 04:46:16.56034+00', '2026-12-26 04:46:16.562563+00', 2, 2, 2, 'running', 'pending', 'error', 0, false, 'fixture/h62kjsessf', 'the gateway is down', NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (1, '2026-12-26 04:46:16.565517+00', '2026-12-26 04:46:16.563359+00', NULL, 3, 3, 2, 'running', 'done', 'succeeded', 0, false, 'fixture/h62kjsessf', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (2, '2026-12-26 04:46:17.012311+00', '2026-12-26 04:46:16.546117+00', '2026-12-26 04:46:17.012311+00', 1, 1, 0, 'running', 'pending', 'interrupted', 0, true, 'fixture/h62kjsessf', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (6, '2026-12-26 04:46:17.05791+00', '2026-12-26 04:46:17.056045+00', NULL, 1, 1, 0, 'running', 'done', 'succeeded', 0, false, 'fixture/gniv3oyis3', NULL, NULL, NULL, NULL, '\x39323233333732303336383534373735383037');
INSERT INTO sexton.event VALUES (7, '2026-12-26 04:46:17.07226+00', '2026-12-26 04:46:17.06839+00', NULL, 1, 1, 1, 'running', 'failed', 'permanent', 0, false, 'fixture/gniv3oyis3', 'declined', NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (10, '2026-12-26 04:46:17.091999+00', NULL, NULL, 1, 0, 0, 'pending', 'canceled', 'canceled', 0, false, NULL, NULL, NULL, 'operator', 'not wanted', NULL);
INSERT INTO sexton.event VALUES (11, '2026-12-26 04:46:17.096823+00', '2026-12-26 04:46:17.094703+00', '2026-12-26 04:46:17.949681+00', 1, 1, 1, 'running', 'pending', 'error', 0, false, 'fixture/gniv3oyis3', 'try again', NULL, NULL, NULL, NULL);
INSERT INTO sexton.expiry VALUES ('2027-01-02 04:46:16.565517+00', '{1}');
INSERT INTO sexton.expiry VALUES ('2027-01-02 04:46:17.05791+00', '{6}');
INSERT INTO sexton.expiry VALUES ('2027-01-02 04:46:17.083093+00', '{8}');
INSERT INTO sexton.expiry VALUES ('2027-01-02 04:46:17.091999+00', '{10}');
INSERT INTO sexton.incident VALUES ('2026-12-26 04:46:16.539987+00', '2026-12-26 04:46:16.969863+00', '2026-12-26 04:46:16.597299+00', 2, 2, 'orders', 'abandoned', 'abandoned', '06hb1ay3vcnrv0da9b7yevpnrw', '\x226162616e646f6e656422');
INSERT INTO sexton.incident VALUES ('2026-12-26 04:46:16.539987+00', '2026-12-26 04:46:16.969863+00', NULL, 1, 2, 'orders', 'open', 'open', '06hb1ay3vdzbennsav3ndr8psm', '\x226f70656e22');
INSERT INTO sexton.lease VALUES ('watch/orders	1	0', 'fixture/h62kjsessf', 1798260376535884, '2026-12-26 04:46:17.012144+00');
INSERT INTO sexton.migration VALUES (1, '2026-12-26 04:46:16.397144+00');
INSERT INTO sexton.pause VALUES ('queue', 'held', 'operator', 'maintenance', '2026-12-26 04:46:17.096086+00', NULL);
INSERT INTO sexton.point VALUES ('2026-12-26 04:46:10+00', 3, 1, 3, 17910);
INSERT INTO sexton.progress VALUES (4, 7, 10, 'pages', '\x7b2270616765223a377d');
INSERT INTO sexton.ready VALUES (3, '2026-12-26 04:46:17.002368+00', 604800000000, 1, 0, false, false, 'report', 'default', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.ready VALUES (2, '2026-12-26 04:46:17.012311+00', 604800000000, 2, 1, false, false, 'sexton:watch:orders', 'sexton:watch', 'open', 1, 0, 0, true);
INSERT INTO sexton.ready VALUES (5, NULL, 604800000000, 1, 0, true, false, 'work', 'held', 'customer', NULL, NULL, NULL, NULL);
INSERT INTO sexton.ready VALUES (9, '9000-01-01 00:00:00+00', 604800000000, 1, 0, false, false, 'work', 'held', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.ready VALUES (11, '2026-12-26 04:46:17.949681+00', 604800000000, 2, 0, false, false, 'work', 'held', NULL, 1, 1, 0, false);
INSERT INTO sexton.ready VALUES (12, '2026-12-26 04:46:17.106539+00', NULL, 1, 0, false, false, 'work', 'held', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.running VALUES (4, 2641241922091526034, '2026-12-26 04:46:17.034533+00', '2026-12-26 04:46:17.046305+00', 604800000000, 1, 1, 0, 0, false, false, false, 1, 'fixture/gniv3oyis3', 'work', 'held', 'customer');
INSERT INTO sexton.task VALUES (1, '2026-12-26 04:46:16.541006+00', '2026-12-26 04:46:16.541006+00', 604800000000, 0, NULL, 27, 7, 0, false, '06hb1ay3vcnrv0da9b7yevpnrw', 'sexton:watch:orders', 'sexton:watch', 'abandoned', '\x226162616e646f6e656422', NULL, NULL);
INSERT INTO sexton.task VALUES (2, '2026-12-26 04:46:16.541006+00', '2026-12-26 04:46:16.541006+00', 604800000000, 0, NULL, 27, 7, 0, false, '06hb1ay3vdzbennsav3ndr8psm', 'sexton:watch:orders', 'sexton:watch', 'open', '\x226f70656e22', NULL, NULL);
INSERT INTO sexton.task VALUES (3, '2026-12-26 04:46:17.002368+00', '2026-12-26 04:46:17+00', 604800000000, 0, NULL, 25, 5, 0, false, 'sexton:cron:reports:2026-12-26T04:46:17Z', 'report', 'default', NULL, '\x22616c6c22', '{"sexton:tick": "2026-12-26T04:46:17Z"}', NULL);
INSERT INTO sexton.task VALUES (4, '2026-12-26 04:46:17.034533+00', '2026-12-26 04:46:17.034533+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'running', 'work', 'held', 'customer', '\x227022', NULL, NULL);
INSERT INTO sexton.task VALUES (5, '2026-12-26 04:46:17.03719+00', '2026-12-26 04:46:17.03719+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'parked', 'work', 'held', 'customer', '\x227022', NULL, NULL);
INSERT INTO sexton.task VALUES (6, '2026-12-26 04:46:17.038135+00', '2026-12-26 04:46:17.038135+00', 604800000000, NULL, NULL, 25, 5, -3, false, 'done', 'work', 'held', NULL, '\x227022', '{"trace": "done"}', NULL);
INSERT INTO sexton.task VALUES (7, '2026-12-26 04:46:17.067328+00', '2026-12-26 04:46:17.067328+00', 604800000000, NULL, NULL, 25, 5, -3, false, 'failed', 'work', 'held', NULL, '\x227022', '{"trace": "failed"}', NULL);
INSERT INTO sexton.task VALUES (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'pruned', 'work', NULL, NULL, NULL, NULL, '\x1fb680aa1ed965bc09f024abd808fad4');
INSERT INTO sexton.task VALUES (9, '2026-12-26 04:46:17.090475+00', '9000-01-01 00:00:00+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'future', 'work', 'held', NULL, '\x227022', NULL, NULL);
INSERT INTO sexton.task VALUES (10, '2026-12-26 04:46:17.091096+00', '2026-12-26 05:46:17.091096+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'canceled', 'work', 'held', NULL, '\x227022', NULL, NULL);
INSERT INTO sexton.task VALUES (11, '2026-12-26 04:46:17.094127+00', '2026-12-26 04:46:17.094127+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'retrying', 'work', 'held', NULL, '\x227022', NULL, NULL);
INSERT INTO sexton.task VALUES (12, '2026-12-26 04:46:17.106539+00', '2026-12-26 04:46:17.106539+00', NULL, NULL, NULL, 25, 5, 0, false, 'pending', 'work', 'held', NULL, '\x225c753030303020c3a93c3e22', NULL, NULL);
INSERT INTO sexton.total VALUES (1, 'sexton:watch:orders', 'sexton:watch', 'running', 'done', 'succeeded');
INSERT INTO sexton.total VALUES (2, 'sexton:watch:orders', 'sexton:watch', 'running', 'pending', 'error');
INSERT INTO sexton.total VALUES (2, 'sexton:watch:orders', 'sexton:watch', '', 'pending', 'enqueued');
INSERT INTO sexton.total VALUES (1, 'sexton:watch:orders', 'sexton:watch', 'running', 'pending', 'interrupted');
INSERT INTO sexton.total VALUES (1, 'report', 'default', '', 'pending', 'enqueued');
INSERT INTO sexton.total VALUES (1, 'orders', '', '', '', 'abandoned');
INSERT INTO sexton.total VALUES (2, 'orders', '', '', '', 'opened');
INSERT INTO sexton.total VALUES (2, 'work', 'held', 'running', 'done', 'succeeded');
INSERT INTO sexton.total VALUES (1, 'work', 'held', 'running', 'failed', 'permanent');
INSERT INTO sexton.total VALUES (1, 'work', 'held', 'pending', 'canceled', 'canceled');
INSERT INTO sexton.total VALUES (1, 'work', 'held', 'done', '', '');
INSERT INTO sexton.total VALUES (1, 'work', 'held', 'running', 'pending', 'error');
INSERT INTO sexton.total VALUES (9, 'work', 'held', '', 'pending', 'enqueued');
INSERT INTO sexton.worker VALUES ('fixture/gniv3oyis3', 2000000, '2026-12-26 04:46:17.032125+00', '2026-12-26 04:46:17.033405+00', NULL, false, 0, '{work}', '{"Kinds": [{"Kind": "work", "Burst": 0, "Interval": 0, "KeyLimit": 1, "OnFailed": false, "Concurrency": 0, "GlobalLimit": 0}], "Queues": {"held": 50, "default": 50}, "Schedules": null}');
SELECT pg_catalog.setval('sexton.alert_id_seq', 2, true);
SELECT pg_catalog.setval('sexton.task_seq', 12, true);
ALTER TABLE ONLY sexton.alert
    ADD CONSTRAINT alert_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sexton.bucket
    ADD CONSTRAINT bucket_pkey PRIMARY KEY (kind);
ALTER TABLE ONLY sexton.cursor
    ADD CONSTRAINT cursor_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sexton.event
    ADD CONSTRAINT event_pkey PRIMARY KEY (seq, step);
ALTER TABLE ONLY sexton.incident
    ADD CONSTRAINT incident_pkey PRIMARY KEY (watch, key);
ALTER TABLE ONLY sexton.lease
    ADD CONSTRAINT lease_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sexton.migration
    ADD CONSTRAINT migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY sexton.pause
    ADD CONSTRAINT pause_pkey PRIMARY KEY (scope, name);
ALTER TABLE ONLY sexton.point
    ADD CONSTRAINT point_pkey PRIMARY KEY (at);
ALTER TABLE ONLY sexton.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY sexton.ready
    ADD CONSTRAINT ready_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY sexton.running
    ADD CONSTRAINT running_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY sexton.task
    ADD CONSTRAINT task_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sexton.total
    ADD CONSTRAINT total_pkey PRIMARY KEY (kind, queue, was, state, reason);
ALTER TABLE ONLY sexton.worker
    ADD CONSTRAINT worker_pkey PRIMARY KEY (id);
CREATE INDEX event_by_state ON sexton.event USING btree (state, seq) WHERE (state = ANY (ARRAY['failed'::sexton.state, 'canceled'::sexton.state]));
CREATE INDEX event_with_error ON sexton.event USING btree (seq, step) WHERE (error IS NOT NULL);
CREATE INDEX expiry_by_at ON sexton.expiry USING btree (at);
CREATE INDEX freed_by_kind ON sexton.freed USING btree (kind);
CREATE INDEX parked_by_lane ON sexton.ready USING btree (kind, key, queue, rank, seq) WHERE (due IS NULL);
CREATE INDEX ready_by_key ON sexton.ready USING btree (kind, key, parked, seq) WHERE (key IS NOT NULL);
CREATE INDEX ready_by_lane ON sexton.ready USING btree (kind, queue, rank, due, seq) WITH (deduplicate_items=off) WHERE (due IS NOT NULL);
CREATE INDEX running_by_key ON sexton.running USING btree (kind, key) WHERE (key IS NOT NULL);
CREATE INDEX running_by_kind ON sexton.running USING btree (kind) WHERE counted;
CREATE INDEX task_by_forget_at ON sexton.task USING btree (forget_at) WHERE (forget_at IS NOT NULL);
CREATE UNIQUE INDEX task_by_seq ON sexton.task USING btree (seq) WHERE (seq IS NOT NULL);
CREATE TRIGGER event_changed BEFORE UPDATE OF seq, step, at, was, state, reason, attempt ON sexton.event FOR EACH STATEMENT EXECUTE FUNCTION sexton.event_changed();
CREATE TRIGGER ready_added AFTER INSERT ON sexton.ready REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION sexton.ready_added();
CREATE TRIGGER running_added AFTER INSERT ON sexton.running REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION sexton.running_added();
CREATE TRIGGER task_deleted INSTEAD OF DELETE ON sexton.tasks FOR EACH ROW EXECUTE FUNCTION sexton.task_deleted();
CREATE TRIGGER worker_removed BEFORE DELETE ON sexton.worker FOR EACH ROW EXECUTE FUNCTION sexton.worker_removed();
-- PostgreSQL database dump complete
