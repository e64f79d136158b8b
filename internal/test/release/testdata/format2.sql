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
CREATE TYPE sexton.batch AS (
	row_ids tid[],
	seqs bigint[],
	bytes bigint
);
CREATE TYPE sexton.incident_event AS (
	at timestamp with time zone,
	calls integer,
	count integer,
	type text,
	task_id text,
	error text,
	actor text,
	note text
);
CREATE TYPE sexton.lane_claim AS (
	worker text,
	token bigint,
	moment timestamp with time zone,
	number bigint,
	room integer,
	bytes bigint,
	seqs bigint[],
	batches bigint[],
	earlier bigint[],
	crowded text[],
	due timestamp with time zone,
	seq bigint,
	wake timestamp with time zone
);
CREATE TYPE sexton.new_task AS (
	id text,
	kind text,
	queue text,
	payload bytea,
	retention bigint,
	keep_id bigint,
	key text,
	tenant text,
	parent text,
	priority integer,
	meta jsonb,
	run_at timestamp with time zone,
	delay bigint,
	debounce boolean,
	max_attempts integer,
	max_crashes integer
);
CREATE TYPE sexton.new_tasks AS (
	by_id integer[],
	ids text[],
	payloads bytea[],
	keys text[],
	tenants text[],
	parents text[],
	metas text[],
	run_ats timestamp with time zone[],
	delays bigint[],
	shapes integer[],
	kinds text[],
	queues text[],
	priorities integer[],
	debounces boolean[],
	attempt_budgets integer[],
	crash_budgets integer[],
	retentions bigint[],
	keep_ids bigint[]
);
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
    'retried',
    'rescheduled',
    'waiting',
    'woken',
    'parent_ended'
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
	on_failed boolean,
	tenant_limit integer,
	tenant_pace bigint,
	tenant_burst integer,
	batch_size integer,
	batch_wait bigint,
	counted_from bigint
);
CREATE FUNCTION sexton.add_incident_event(history sexton.incident_event[], type text, at timestamp with time zone, task_id text, calls integer, error text DEFAULT NULL::text, actor text DEFAULT NULL::text, note text DEFAULT NULL::text) RETURNS sexton.incident_event[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
    size  integer := cardinality(history);
    last  "sexton".incident_event := history[size];
    event "sexton".incident_event := row(at, calls, 1, type, task_id, nullif(left(error, 1000), ''), nullif(actor, ''), nullif(note, ''));
begin
    if last.type = type and (last.task_id, last.calls, last.error, last.actor, last.note)
        is not distinct from (task_id, calls, event.error, event.actor, event.note)
    then
        event.count := last.count + 1;
        return history[:size - 1] || event;
    elsif size >= 200 then
        return history[:1] || history[3:] || event;
    end if;
    return history || event;
end $$;
CREATE FUNCTION sexton.add_spawn(the_parent bigint, the_number bigint, tasks sexton.new_tasks, of_undo boolean) RETURNS integer[]
    LANGUAGE plpgsql
    AS $$
declare
    low    bigint := (select last_value + 1 from "sexton".task_seq);
    origin record;
    taken  integer[];
begin
    select id, "sexton".lineage_from(lineage, key, tenant) as lineage into origin from "sexton".task where seq = the_parent;
    taken := "sexton".add_tasks(tasks, the_parent => origin.id, the_spawn => the_number, the_lineage => origin.lineage,
        expect_new => cardinality(tasks.ids) >= 16);
    insert into "sexton".spawn (number, parent, first_seq, last_seq, size, is_undo)
    select the_number, the_parent, low, last_value, cardinality(tasks.ids) - coalesce(cardinality(taken), 0), of_undo from "sexton".task_seq;
    return taken;
end $$;
CREATE FUNCTION sexton.add_task(kind text, args jsonb DEFAULT '{}'::jsonb, id text DEFAULT NULL::text, queue text DEFAULT NULL::text, key text DEFAULT NULL::text, tenant text DEFAULT NULL::text, priority integer DEFAULT NULL::integer, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, max_attempts integer DEFAULT NULL::integer, meta jsonb DEFAULT NULL::jsonb) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    a_week  constant bigint := 7 * 24 * 3600 * 1000000::bigint;
    payload bytea := "sexton".checked_json('args', args, 8 << 20);
    task_id text := coalesce(id, "sexton".new_id());
    taken   integer[];
begin
    perform "sexton".require_format(2),
        "sexton".require(kind is not null, 'kind is null'), "sexton".check_name('kind', kind), "sexton".check_unreserved('kind', kind),
        "sexton".require(kind not like '%:failed', 'a kind that ends in ":failed" is reserved for RegisterFailed'),
        "sexton".check_id('id', id), "sexton".check_unreserved('id', id),
        "sexton".check_name('queue', queue), "sexton".check_unreserved('queue', queue),
        "sexton".check_id('key', key), "sexton".check_name('tenant', tenant),
        "sexton".require(priority is null or priority between -1000 and 1000, format('priority is %s, and must be from -1000 to 1000', priority)),
        "sexton".require(max_attempts is null or max_attempts between 1 and 1000000,
            format('max_attempts is %s, and must be from 1 to 1000000', max_attempts)),
        "sexton".require(run_at is null or run_at >= 'epoch' and run_at < '10000-01-01 00:00+00',
            format('run_at is %s, and must be in the years 1970 to 9999', run_at));
    if meta is not null then
        perform "sexton".check_meta(meta);
    end if;
    taken := "sexton".add_tasks("sexton".pack_tasks(array["sexton".describe_task(
        task_id, kind, coalesce(queue, 'default'), payload, retention => a_week, keep_id => case when id is null then 0 end,
        key => key, tenant => tenant, priority => coalesce(priority, 0), meta => nullif(meta, '{}'), run_at => run_at, max_attempts => max_attempts)]));
    if taken[1] < 0 then
        raise 'sexton: the ID "%" is taken by a task of another %', task_id,
            case when exists (select from "sexton".task t where t.id = task_id and t.kind = add_task.kind) then 'payload' else 'kind' end
            using errcode = 'unique_violation';
    end if;
    perform "sexton".announce_to_all();
    return task_id;
end $$;
CREATE FUNCTION sexton.add_tasks(tasks sexton.new_tasks, independent boolean DEFAULT true, positions integer[] DEFAULT NULL::integer[], the_parent text DEFAULT NULL::text, the_spawn bigint DEFAULT NULL::bigint, the_lineage text[] DEFAULT NULL::text[], expect_new boolean DEFAULT false) RETURNS integer[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    -- An array in a variable finds any element at once. One in a field is searched from its start.
    picks           integer[] := tasks.by_id; -- the positions to add, in the order of their IDs
    ids             text[] := tasks.ids;
    payloads        bytea[] := tasks.payloads;
    keys            text[] := tasks.keys;
    tenants         text[] := tasks.tenants;
    parents         text[] := tasks.parents;
    metas           text[] := tasks.metas;
    run_ats         timestamptz[] := tasks.run_ats;
    delays          bigint[] := tasks.delays;
    shapes          integer[] := tasks.shapes;
    kinds           text[] := tasks.kinds;
    queues          text[] := tasks.queues;
    priorities      integer[] := tasks.priorities;
    debounces       boolean[] := tasks.debounces;
    attempt_budgets integer[] := tasks.attempt_budgets;
    crash_budgets   integer[] := tasks.crash_budgets;
    retentions      bigint[] := tasks.retentions;
    keep_ids        bigint[] := tasks.keep_ids;
    moment    timestamptz := clock_timestamp();
    seqs      bigint[] := array(select nextval('"sexton".task_seq') from (select generate_series(1, cardinality(ids))) i);
    taken     integer[];
    added     bigint;
    all_found boolean;
begin
    if positions is not null then
        picks := array(select i from unnest(positions) i order by ids[i] collate "C", i);
    end if;
    if coalesce(cardinality(picks), 0) = 0 then
        return null;
    end if;
    if expect_new then
        begin
            insert into "sexton".task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
                priority, debounce, id, kind, queue, key, tenant, parent, spawn, lineage, payload, meta)
            select seqs[i], moment, coalesce(run_ats[i], moment + "sexton".micros(delays[i]), moment), retentions[s], keep_ids[s],
                attempt_budgets[s], crash_budgets[s], priorities[s], debounces[s], ids[i], kinds[s], queues[s],
                keys[i], tenants[i], coalesce(parents[i], the_parent), the_spawn, the_lineage, payloads[i], metas[i]::jsonb
            from (select i, shapes[i] as s from (select unnest(picks) i) i offset 0) p;
        exception when unique_violation then
            expect_new := false;
        end;
    end if;
    while not expect_new loop
        insert into "sexton".task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
            priority, debounce, id, kind, queue, key, tenant, parent, spawn, lineage, payload, meta)
        select seqs[i], moment, coalesce(run_ats[i], moment + "sexton".micros(delays[i]), moment), retentions[s], keep_ids[s],
            attempt_budgets[s], crash_budgets[s], priorities[s], debounces[s], ids[i], kinds[s], queues[s],
            keys[i], tenants[i], coalesce(parents[i], the_parent), the_spawn, the_lineage, payloads[i], metas[i]::jsonb
        from (select i, shapes[i] as s from (select unnest(picks) i) i offset 0) p
        on conflict (id) do nothing;
        get diagnostics added = row_count;
        exit when added = cardinality(picks);
        -- Only a second statement sees the row that the insert lost a race to. Under REPEATABLE READ
        -- it can also see a task that has since been removed, beside the new one that took its ID.
        select array_agg(case when t.kind = kinds[shapes[i]] and "sexton".same_payload(t.payload, t.digest, payloads[i])
                then i else -i end),
            bool_and(t.kind is not null)
        into taken, all_found
        from unnest(picks) i
        left join lateral (select * from "sexton".task where id = ids[i] order by seq desc nulls last limit 1) t on true
        where t.seq is distinct from seqs[i];
        exit when all_found and (independent or 0 < all (taken));
        -- Either there is a conflict, or an ID has come free since the insert and gets another try.
        delete from "sexton".task where seq = any (seqs);
        if all_found then
            return taken;
        end if;
        taken := null;
    end loop;
    if taken is not null then
        picks := array(select unnest(picks) except select abs(unnest(taken)));
    end if;
    insert into "sexton".ready (seq, due, retention, step, rank, debounce, kind, queue, key, spawn, bytes)
    select seqs[i], greatest(moment, coalesce(run_ats[i], moment + "sexton".micros(delays[i]))), retentions[s], 1, 4 * priorities[s],
        debounces[s], kinds[s], "sexton".line(queues[s], tenants[i]), keys[i], the_spawn,
        octet_length(payloads[i]) + coalesce(octet_length(metas[i]), 0)
    from (select i, shapes[i] as s from (select unnest(picks) i order by 1) i offset 0) p;
    return taken;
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
SET default_tablespace = '';
SET default_table_access_method = heap;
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
    abandoned_at timestamp with time zone,
    recovered_at timestamp with time zone,
    recurrences integer DEFAULT 0 NOT NULL,
    cause text,
    history sexton.incident_event[],
    CONSTRAINT incident_status_check CHECK ((status = ANY (ARRAY['open'::text, 'compensated'::text, 'resolved'::text, 'abandoned'::text, 'halted'::text]))),
    CONSTRAINT within_budget CHECK (((calls >= 0) AND (calls <= budget)))
)
WITH (fillfactor='80');
CREATE FUNCTION sexton.after_its_task(incident sexton.incident) RETURNS sexton.incident
    LANGUAGE plpgsql STABLE
    AS $$
declare
    last record;
begin
    select e.* into last
    from "sexton".task t
    left join lateral (select state, at, error, actor, note from "sexton".event where seq = t.seq order by step desc limit 1) e on true
    where t.id = incident.task_id and t.payload is not null;
    if found and coalesce(last.state, 'pending') = 'pending' then
        return null;
    end if;
    if incident.status = 'open' then
        incident.status := case when last.state in ('failed', 'canceled') then 'halted' else 'compensated' end;
        incident.history := "sexton".add_incident_event(incident.history, incident.status, coalesce(last.at, now()),
            incident.task_id, incident.calls, last.error, last.actor, last.note);
    end if;
    return incident;
end $$;
CREATE FUNCTION sexton.alert_interruptions(seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into "sexton".alert (type, kind, task_id, error, lineage)
    select 'task_interrupted', t.kind, t.id, left(e.error, 1000), "sexton".lineage_from(t.lineage, t.key, t.tenant)
    from "sexton".task t, lateral (select error from "sexton".event where seq = t.seq order by step desc limit 1) e
    where t.seq = any (seqs) and case when e.error is not null then
        (select count(*) % 100 = 3 from "sexton".event where seq = t.seq and reason = 'interrupted' and error is not null) end;
end $$;
CREATE FUNCTION sexton.allowance(w sexton.want, wanted integer, moment timestamp with time zone, OUT allowed integer, OUT again timestamp with time zone, OUT at_limit boolean, OUT number bigint, OUT counted_from bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    free    integer;
    is_full timestamptz;
begin
    allowed := 0;
    select max(coalesce(until, 'infinity')) into again from "sexton".pause
    where (scope = 'queue' and name = w.queue or scope in ('kind', 'snooze') and name = w.kind) and coalesce(until > moment, true);
    if again is not null then
        return;
    end if;
    if coalesce(w.global_limit, w.key_limit, w.pace, w.tenant_limit, w.tenant_pace, w.batch_size) is not null then
        if not "sexton".take_gate(w.kind) then
            again := moment + interval '5 ms';
            return;
        end if;
        number := nextval('"sexton".claim_number');
    end if;
    allowed := wanted;
    again := moment;
    if coalesce(w.key_limit, w.tenant_limit, w.tenant_pace, w.batch_size) is not null then
        insert into "sexton".held_under
        values (w.kind, coalesce(w.key_limit, 0), coalesce(w.tenant_limit, 0), coalesce(w.tenant_pace, 0), coalesce(w.tenant_burst, 0),
            coalesce(w.batch_size, 0), coalesce(w.batch_wait, 0))
        on conflict do nothing;
    end if;
    if w.counted_from < number then
        counted_from := w.counted_from;
    elsif coalesce(w.global_limit, w.key_limit, w.tenant_limit) is not null then
        counted_from := least(number,
            (select min(r.number) from "sexton".running r where kind = w.kind and counted),
            (select min(r.number) from "sexton".running r where kind = w.kind and key is not null),
            (select min(r.number) from "sexton".running r where kind = w.kind and counted_tenant is not null));
    end if;
    if w.pace is not null then
        is_full := greatest(moment, (
            select "sexton".bucket_full_at(full_at, taken_at, pace, w.pace, w.burst) from "sexton".bucket
            where kind = w.kind order by taken_at desc limit 1));
        free := "sexton".bucket_tokens(is_full, w.pace, w.burst, moment);
        if free <= allowed then
            allowed := free;
            again := is_full + "sexton".micros((free + 1 - w.burst) * w.pace);
        end if;
    end if;
    if w.global_limit is not null then
        free := greatest(0, w.global_limit - (
            select count(*) filter (where batch is null) + count(distinct batch) from "sexton".running r
            where kind = w.kind and counted and r.number >= counted_from));
        if free <= allowed then
            allowed := free;
            again := 'infinity';
            at_limit := true;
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
                continue when line = 'notes' and sender <> ''; -- the sender reads its own notes
                line := pg_notify(channel, sender || ' ' || line);
            end loop;
        end if;
    end if;
    return hints;
end $$;
CREATE FUNCTION sexton.announce_to_all() RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
    return "sexton".announce((parse_ident('"sexton".task'))[1], '');
end $$;
CREATE FUNCTION sexton.attempts_abandoned(the_worker text, token_range int8range, known_seqs bigint[], known_tokens bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".attempts_returned(array_agg(seq order by seq), array_agg(token order by seq)) from (
        select seq, token from "sexton".undoing where worker = the_worker and token <@ token_range
        except select * from unnest(known_seqs, known_tokens)) abandoned;
end $$;
CREATE FUNCTION sexton.attempts_returned(seqs bigint[], tokens bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    released bigint[];
begin
    with changed as (
        update "sexton".undoing set token = null, worker = null
        where seq = any (seqs) and token = tokens[width_bucket(seq, seqs)] returning seq
    )
    select array_agg(seq) into released from changed;
    perform "sexton".note_tasks(released);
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
    perform "sexton".attempts_abandoned(the_worker, int8range(null, the_token, '(]'), known_seqs, known_tokens);
end $$;
CREATE SEQUENCE sexton.standby_mark
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE FUNCTION sexton.await_standby() RETURNS text
    LANGUAGE sql
    RETURN concat(setval('sexton.standby_mark'::regclass, (1)::bigint), CASE WHEN (current_setting('client_min_messages'::text) <> 'notice'::text) THEN set_config('client_min_messages'::text, 'warning'::text, true) ELSE NULL::text END);
CREATE FUNCTION sexton.before_commit() RETURNS text
    LANGUAGE sql
    RETURN concat(set_config('idle_in_transaction_session_timeout'::text, '30s'::text, true), CASE WHEN (current_setting('synchronous_commit'::text) = 'off'::text) THEN set_config('synchronous_commit'::text, 'on'::text, true) ELSE NULL::text END);
CREATE FUNCTION sexton.begin_complete(code integer, worker bytea) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    ignored text;
begin
    ignored := concat("sexton".require_format(code), pg_advisory_xact_lock_shared("sexton".lock_key('complete', convert_from(worker, 'UTF8'))));
end $$;
CREATE TABLE sexton.turn (
    due timestamp with time zone NOT NULL,
    from_due timestamp with time zone NOT NULL,
    from_seq bigint NOT NULL,
    rank smallint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    held text,
    CONSTRAINT turn_held_check CHECK ((held = ANY (ARRAY['limit'::text, 'rate'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);
ALTER TABLE ONLY sexton.turn REPLICA IDENTITY FULL;
CREATE FUNCTION sexton.begin_turns(w sexton.want, most integer, moment timestamp with time zone, OUT turns sexton.turn[], OUT more boolean, OUT borrowed boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    first "sexton".turn[] := array(
        select t from "sexton".turn t where kind = w.kind and queue = w.queue and rank = w.rank and due between w.due and moment
          and (xmax = 0 or xmax <> all ((select "sexton".open_transactions())::xid[]))
        order by due, from_due, from_seq limit most for update skip locked);
begin
    more := cardinality(first) = most;
    borrowed := first = '{}';
    if borrowed then
        turns := array(
            select distinct on (tenant) t from (
                select * from "sexton".turn where kind = w.kind and queue = w.queue and rank = w.rank and due between w.due and moment
                order by due limit most) t
            order by tenant, from_due);
        return;
    end if;
    with gone as (
        delete from "sexton".turn where ctid = any (array(
            select t.ctid from (select tenant, min(due) as due from unnest(first) group by tenant) f, lateral (
                select ctid from "sexton".turn
                where kind = w.kind and (tenant, queue, rank, due) >= (f.tenant, w.queue, w.rank, f.due)
                  and (tenant, queue, rank) <= (f.tenant, w.queue, w.rank)
                order by tenant, queue, rank, due limit 10000 for update skip locked) t))
        returning tenant, due, from_due, from_seq
    )
    select array_agg(row(due, from_due, from_seq, w.rank, w.kind, w.queue, tenant, null)::"sexton".turn order by due, from_due, from_seq) into turns
    from (select tenant, min(due) as due, min(from_due) as from_due, min(from_seq) as from_seq from gone group by tenant) g;
end $$;
CREATE FUNCTION sexton.begin_undoing(seqs bigint[], tokens bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    -- A host's snapshot may be older than a running task's latest steps and children, or than the retry of a child.
    -- read_notes then takes a second look.
    unsure boolean := current_setting('transaction_isolation') in ('repeatable read', 'serializable');
    begun  record;
begin
    for begun in
        insert into "sexton".undoing (seq, token, worker)
        select t.seq, t.token, case when t.token is not null then (select worker from "sexton".event where seq = t.seq order by step desc limit 1) end
        from unnest(seqs, tokens) t(seq, token)
        where case when unsure and t.token is not null then true
            when (select true from "sexton".step where seq = t.seq limit 1) then "sexton".next_undo(t.seq) is not null end
        returning seq, token
    loop
        if begun.token is null then
            perform "sexton".enqueue_undo(begun.seq);
        end if;
    end loop;
    if unsure then
        perform "sexton".note_tasks(case when tokens is null then "sexton".with_children(seqs) else seqs end, children_left => true);
    end if;
end $$;
CREATE FUNCTION sexton.begin_work(code integer, pin_plans boolean, hurry boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    ignored text; -- an assignment is much cheaper than PERFORM, which runs a whole query
begin
    ignored := concat(set_config('sexton_tx.atomic', 'on', true), -- it writes no table of the host's: see citus.sql
        "sexton".require_format(code),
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
CREATE FUNCTION sexton.micros(n bigint) RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN ((n)::double precision * '00:00:00.000001'::interval);
CREATE FUNCTION sexton.bucket_full_at(full_at timestamp with time zone, taken_at timestamp with time zone, stored_pace bigint, pace bigint, burst integer) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    RETURN (taken_at + sexton.micros((LEAST(((burst * pace))::numeric, (((EXTRACT(epoch FROM (full_at - taken_at)) * (1000000)::numeric) * (pace)::numeric) / (COALESCE(stored_pace, pace))::numeric)))::bigint));
CREATE FUNCTION sexton.bucket_tokens(full_at timestamp with time zone, pace bigint, burst integer, moment timestamp with time zone) RETURNS integer
    LANGUAGE sql STABLE
    RETURN GREATEST((0)::numeric, ((burst)::numeric - ceil(((EXTRACT(epoch FROM (GREATEST(full_at, moment) - moment)) * (1000000)::numeric) / (pace)::numeric))));
CREATE FUNCTION sexton.bury(the_worker text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".remove_worker(the_worker);
end $$;
CREATE FUNCTION sexton.cancel(seqs bigint[], states sexton.state[], cause sexton.reason, who text, why text) RETURNS bigint[]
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
            changed := changed || "sexton".withdraw(seqs, cause, who, why);
        end if;
        if 'running' = any (states) then
            select array_agg(seq order by seq), array_agg(token order by seq) into held, tokens from "sexton".running where seq = any (seqs);
            if held is not null then
                changed := changed || ("sexton".settle(held, tokens, array_fill(cause::text, array[cardinality(held)]),
                    null, null, null, who, why)).canceled;
                perform "sexton".hint_word('revoke');
            end if;
        end if;
        exit when not ('pending' = any (states) and exists (select from "sexton".ready where seq = any (seqs))
                    or 'running' = any (states) and exists (select from "sexton".running where seq = any (seqs)));
    end loop;
    return changed;
end $$;
CREATE FUNCTION sexton.cancel_children(parents bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    room     integer := "sexton".most_children_canceled();
    children bigint[];
begin
    while room > 0 loop
        children := array(
            select c.seq from "sexton".spawn s, lateral (
                select seq from "sexton".ready where seq between s.first_seq and s.last_seq and spawn = s.number
                union all
                select seq from "sexton".running where seq between s.first_seq and s.last_seq and spawn = s.number) c
            where s.parent = any (parents) and not s.is_undo limit room);
        if cardinality(children) = 0 then
            return;
        end if;
        room := room - cardinality(children);
        parents := case when room = 0 then parents end || "sexton".cancel(children, '{pending,running}', 'parent_ended', null, null);
    end loop;
    perform "sexton".note_tasks("sexton".with_children(parents), children_left => true);
end $$;
CREATE FUNCTION sexton.canceled_children(parents bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
begin
    return array(
        select c.seq from "sexton".spawn s, lateral (
            select seq from "sexton".task where seq between s.first_seq and s.last_seq and spawn = s.number offset 0) c
        where s.parent = any (parents) and not s.is_undo
          and (select reason from "sexton".event where seq = c.seq order by step desc limit 1) = 'parent_ended');
end $$;
CREATE FUNCTION sexton.change(action text, ids text[], the_state text, who text, why text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone) RETURNS text[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    AS $$
declare
    states  "sexton".state[] := case when the_state = '' then enum_range(null::"sexton".state) else array[the_state::"sexton".state] end;
    seqs    bigint[];
    names   text[];
    changed bigint[];
begin
    who := nullif(who, '');
    why := nullif(why, '');
    select array_agg(seq order by seq), array_agg(id order by seq) into seqs, names
    from "sexton".task where id = any (ids) and payload is not null;
    if action in ('retry', 'delete') then
        perform "sexton".finish_ends(seqs);
    end if;
    case action
        when 'cancel' then
            changed := "sexton".cancel(seqs, states, 'canceled', who, why);
        when 'retry' then
            changed := "sexton".retry(seqs, states, who, why);
        when 'delete' then
            changed := "sexton".delete_tasks(seqs, states);
        when 'reschedule' then
            changed := "sexton".withdraw(array(select seq from "sexton".ready where seq = any (seqs) and waiting is null and 'pending' = any (states)),
                'rescheduled', who, why, coalesce(run_at, '-infinity'));
    end case;
    changed := array(select unnest(changed) order by 1);
    ids := array(select id from unnest(seqs, names) t(seq, id) where seq = changed[width_bucket(seq, changed)]);
    if cardinality(ids) > 0 then
        perform "sexton".record_operation(action, 'task', ids, null, who, why);
    end if;
    return ids;
end $$;
CREATE FUNCTION sexton.change_schedule(action text, the_name text, the_version bigint, the_due timestamp with time zone, the_key text, the_tenant text, the_definition bytea, the_state bytea, cursor_name text, cursor_version bigint, who text, why text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if action = 'delete' and cursor_name <> '' then
        delete from "sexton".cursor where name = cursor_name and version = cursor_version;
    elsif action = 'delete' then
        delete from "sexton".schedule where name = the_name and version = the_version;
    elsif the_version = 0 then
        insert into "sexton".schedule (version, due, name, key, tenant, definition, state)
        values (nextval('"sexton".schedule_version'), the_due, the_name, nullif(the_key, ''), nullif(the_tenant, ''), the_definition, the_state)
        on conflict do nothing;
    else
        update "sexton".schedule set version = nextval('"sexton".schedule_version'), due = the_due,
            key = nullif(the_key, ''), tenant = nullif(the_tenant, ''), definition = the_definition, state = the_state
        where name = the_name and version = the_version;
    end if;
    if not found then
        return false;
    end if;
    perform "sexton".record_operation(action, 'schedule', array[the_name], '', who, why);
    return true;
end $$;
CREATE FUNCTION sexton.check_id(what text, value text, most integer DEFAULT 1024) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if value = '' or octet_length(value) > most then
        perform "sexton".require(value <> '', what || ' is empty'),
            "sexton".require(false, format('%s is %s bytes long, and the limit is %s', what, octet_length(value), most));
    end if;
end $$;
CREATE FUNCTION sexton.check_keys(w sexton.want, picked tid[], OUT passed tid[], OUT blocked_keys text[], OUT blocked_from bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
    with judged as materialized (
        select row_id, p.key, p.seq, p.key is null or case
            when w.key_limit = 1 then
                (select true from "sexton".running where kind = w.kind and key = p.key and number >= w.counted_from limit 1) is null
                and p.seq = least(
                    (select seq from "sexton".ready where kind = w.kind and key = p.key and parked <= false order by parked, seq limit 1),
                    (select seq from "sexton".ready where kind = w.kind and key = p.key and parked >= true order by parked, seq limit 1))
            else
                row_number() over (partition by p.key order by n) + (
                    select count(*) filter (where batch is null) + count(distinct batch) from "sexton".running
                    where kind = w.kind and key = p.key and number >= w.counted_from) <= w.key_limit
            end as has_room
        from unnest(picked) with ordinality picks(row_id, n), lateral (select key, seq from "sexton".ready where ctid = row_id offset 0) p
    )
    select array(select row_id from judged where has_room), array_agg(key), array_agg(seq)
    into passed, blocked_keys, blocked_from
    from (select key, min(seq) as seq from judged where not has_room group by key) b;
end $$;
CREATE FUNCTION sexton.check_meta(meta jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".require(jsonb_typeof(meta) = 'object', 'meta must be a JSON object');
    perform "sexton".check_name('a key of meta', key), "sexton".check_unreserved('a key of meta', key),
        "sexton".require(jsonb_typeof(value) = 'string', format('the value of "%s" in meta must be a JSON string', key))
    from jsonb_each(meta);
    perform "sexton".require(count(*) <= 256, format('meta has %s keys, and the limit is 256', count(*))),
        "sexton".require(coalesce(sum(octet_length(key || value)), 0) <= 65536,
            format('meta is %s bytes long, and the limit is 65536', sum(octet_length(key || value))))
    from jsonb_each_text(meta);
end $$;
CREATE FUNCTION sexton.check_name(what text, value text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".check_id(what, value, 200),
        "sexton".require(value is null or value !~ e'[\\u0001-\\u001f\\u007f-\\u009f]', what || ' contains a control character');
end $$;
CREATE FUNCTION sexton.require(holds boolean, complaint text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if holds is not true then
        raise 'sexton: %', complaint using errcode = 'invalid_parameter_value';
    end if;
end $$;
CREATE FUNCTION sexton.check_unreserved(what text, value text) RETURNS void
    LANGUAGE sql
    RETURN sexton.require((starts_with(value, 'sexton:'::text) IS NOT TRUE), (what || ' starts with "sexton:", which is reserved'::text));
CREATE FUNCTION sexton.checked_json(what text, value jsonb, most integer) RETURNS bytea
    LANGUAGE plpgsql
    AS $$
declare
    bytes bytea := convert_to(value::text, 'UTF8');
begin
    perform "sexton".require(value is not null, what || ' is an SQL null, and must be JSON'),
        "sexton".require(octet_length(bytes) <= most, format(
            '%s is %s bytes of JSON, and the limit is %s: store the data elsewhere and pass its address', what, octet_length(bytes), most));
    return bytes;
end $$;
CREATE FUNCTION sexton.claim(the_worker text, the_token bigint, wants jsonb, room integer[]) RETURNS TABLE(lane integer, seq bigint, run_at timestamp with time zone, wake timestamp with time zone, id text, key text, payload bytea, meta jsonb, created_at timestamp with time zone, max_attempts integer, max_crashes smallint, past jsonb)
    LANGUAGE plpgsql
    AS $$
begin
    return query
    select c.lane, c.seq, c.run_at, c.wake, c.id, c.key, c.payload, c.meta, c.created_at, c.max_attempts, c.max_crashes, c.extra
    from "sexton".claim_tasks(the_worker, the_token, wants, room) c;
end $$;
CREATE FUNCTION sexton.claim_in_order(w sexton.want, INOUT c sexton.lane_claim, next_turn timestamp with time zone) RETURNS sexton.lane_claim
    LANGUAGE plpgsql
    AS $$
declare
    wanted    integer;
    picked    tid[];
    seqs      bigint[];
    earlier   bigint[];
    first_due timestamptz;
    last_due  timestamptz;
    debounced boolean;
    bytes     bigint;
    drained   boolean := false;
    whole     boolean; -- no picked row is left in the lane
begin
    -- A second round is needed only if picked rows were set aside, or joined one batch.
    for round in 1..32 loop
        wanted := "sexton".round_size(w, c.room);
        -- The limit stands inside the subquery, so that no plan can lock more rows than it says.
        select array_agg(p.ctid), array_agg(p.seq), array_agg(p.seq) filter (where p.step > 1), min(p.due), max(p.due), bool_or(p.debounce),
            case when count(p.bytes) = count(*) then sum(p.bytes) end
        into picked, seqs, earlier, first_due, last_due, debounced, bytes
        from (
            select r.ctid, r.debounce, r.due, r.seq, r.step, r.bytes from "sexton".ready r
            where kind = w.kind and queue = w.queue and rank = w.rank and (due, seq) >= (w.due, w.seq) and due <= c.moment
              and (key is null or key <> all (c.crowded))
              and (xmax = 0 or xmax <> all ((select "sexton".open_transactions())::xid[]))
            order by due, seq limit wanted for update skip locked) p;
        drained := picked is null;
        exit when drained;
        if bytes is null or bytes > c.bytes then
            select f.kept, f.bytes into picked, bytes from "sexton".fit_bytes(picked, c.bytes) f;
            if cardinality(picked) < cardinality(seqs) then -- other claims pass over the rest while it is locked
                perform "sexton".hint(w.kind, w.queue, w.rank, first_due);
            end if;
        end if;
        whole := w.batch_size is null and cardinality(picked) = cardinality(seqs);
        c := "sexton".start_tasks(w, c, picked, debounced, bytes, case when whole then seqs end, earlier);
        w.due := case when whole then last_due else first_due end;
        w.seq := seqs[case when whole then cardinality(seqs) else 1 end];
        if cardinality(c.crowded) = 0 then -- the next claim must not start beyond a row that was passed over
            c.due := w.due;
            c.seq := w.seq;
        end if;
        drained := whole and cardinality(seqs) < wanted;
        exit when drained or c.room = 0 or c.bytes <= 0;
    end loop;
    if cardinality(c.crowded) > 0 or (c.room > 0 and not drained) then
        c.wake := c.moment;
    elsif drained then
        c.due := c.moment;
        c.seq := 0;
        c.wake := least(next_turn, (
            select due from "sexton".ready where kind = w.kind and queue = w.queue and rank = w.rank and due > c.moment
            order by due limit 1), 'infinity');
    end if;
end $$;
CREATE FUNCTION sexton.claim_in_turns(w sexton.want, INOUT c sexton.lane_claim) RETURNS sexton.lane_claim
    LANGUAGE plpgsql
    AS $$
declare
    -- A turn costs as much as a task, so large claims take a few tasks in each.
    per_turn  integer := least(4, 1 + c.room / 32);
    wanted    integer;
    sharers   integer;
    round     record;
    picked    tid[];
    debounced boolean;
    bytes     bigint;
    served    text[];
    stalled   boolean := false; -- others have locked all that is due
    plain     record;
    next_turn timestamptz;
begin
    plain := "sexton".line_head(w);
    if plain.due <= c.moment and (
        select true from "sexton".turn
        where kind = w.kind and (tenant, queue, rank, due) >= ('', w.queue, w.rank, w.due) and (tenant, queue, rank) <= ('', w.queue, w.rank)
        order by tenant, queue, rank, due limit 1) is null
    then
        perform "sexton".drop_plain_turn(w);
        insert into "sexton".turn values (plain.due, plain.due, "sexton".random_start(), w.rank, w.kind, w.queue, '');
    end if;
    for i in 1..32 loop
        wanted := "sexton".round_size(w, c.room);
        sharers := (wanted + per_turn - 1) / per_turn;
        round := "sexton".begin_turns(w, sharers, c.moment);
        exit when coalesce(cardinality(round.turns), 0) = 0;
        if not round.more then
            sharers := cardinality(round.turns);
        end if;
        select array_agg(p.ctid), bool_or(p.debounce), case when count(p.bytes) = count(*) then sum(p.bytes) end into picked, debounced, bytes
        from unnest(round.turns) with ordinality t
        left join lateral (
            select allowed from "sexton".tenant_allowance(w, t.tenant, c.moment)
            where coalesce(w.tenant_limit, w.tenant_pace) is not null and t.tenant <> '' offset 0) a on true
        cross join lateral (
            select r.ctid, r.debounce, r.bytes from "sexton".ready r
            where kind = w.kind and queue = "sexton".line(w.queue, t.tenant) and rank = w.rank and due <= c.moment
              and (due, seq) >= (case t.tenant when '' then w.due else t.from_due end, case t.tenant when '' then w.seq else t.from_seq end)
              and (key is null or key <> all (c.crowded))
              and (xmax = 0 or xmax <> all ((select "sexton".open_transactions())::xid[]))
            order by due, seq limit least(a.allowed, wanted / sharers + (t.ordinality <= wanted % sharers)::integer) for update skip locked) p;
        served := null;
        if picked is not null then
            per_turn := greatest(1, least(per_turn, cardinality(picked) / cardinality(round.turns)));
            if bytes is null or bytes > c.bytes then
                select f.kept, f.bytes, f.tenants into picked, bytes, served from "sexton".fit_bytes(picked, c.bytes) f;
            end if;
            c := "sexton".start_tasks(w, c, picked, debounced, bytes);
        end if;
        if not round.borrowed then
            perform "sexton".end_turns(w, round.turns, served, c.moment);
        end if;
        stalled := picked is null and not round.more and cardinality(c.crowded) = 0;
        exit when c.room = 0 or c.bytes <= 0 or picked is null and not round.more;
    end loop;
    plain := "sexton".line_head(w);
    next_turn := "sexton".first_turn(w);
    if next_turn is null or next_turn > c.moment then
        perform "sexton".drop_plain_turn(w);
        stalled := false; -- the next claim takes what is left in order
    end if;
    c.due := least(plain.due, next_turn, c.moment);
    c.seq := case when c.due = plain.due then plain.seq else 0 end;
    c.wake := case
        when least(plain.due, next_turn, 'infinity') > c.moment then least(plain.due, next_turn, 'infinity')
        when c.room = 0 then c.wake
        when stalled then c.moment + interval '5 ms'
        else c.moment
    end;
end $$;
CREATE FUNCTION sexton.claim_tasks(the_worker text, the_token bigint, wants jsonb, room integer[]) RETURNS TABLE(lane integer, seq bigint, run_at timestamp with time zone, wake timestamp with time zone, id text, key text, payload bytea, meta jsonb, created_at timestamp with time zone, max_attempts integer, max_crashes smallint, extra jsonb, tenant text, parent text, batch bigint)
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_column
declare
    moment    timestamptz := clock_timestamp();
    bytes     bigint[] := array_fill(4 << 20, array[cardinality(room)]); -- beside room
    w         "sexton".want;
    c         "sexton".lane_claim;
    limits    record;
    allowed   integer;
    pauses    boolean;
    next_turn timestamptz;
    seqs      bigint[];
    batches   bigint[];
    earlier   bigint[];
    returned  integer;
    r         integer;
    i         integer := 0;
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
            (select r.due, r.seq from "sexton".ready r
             where r.kind = x.kind and r.queue = x.queue and r.rank = x.rank and r.due is not null and (r.due, r.seq) >= (x.due, x.seq)
             order by r.due, r.seq limit x.tied::integer)
            union all
            (select t.from_due, t.from_seq from "sexton".turn t
             where t.kind = x.kind and t.queue = x.queue and t.rank = x.rank and t.due between x.due and moment
             order by t.due limit x.tied::integer)
            order by due, seq limit 1) head on true;
    end if;
    while i < jsonb_array_length(wants) loop
        w := jsonb_populate_record(null::"sexton".want, wants -> i);
        i := i + 1;
        allowed := least(room[w.rooms[1]], room[w.rooms[2]], room[w.rooms[3]]);
        continue when allowed <= 0 or bytes[w.rooms[1]] <= 0;
        lane := w.lane;
        extra := null;
        c := row(the_worker, the_token, moment, 9223372036854775807, allowed, bytes[w.rooms[1]], null, null, null, '{}', w.due, w.seq, moment);
        if pauses or coalesce(w.global_limit, w.key_limit, w.pace, w.tenant_limit, w.tenant_pace, w.batch_size) is not null then
            limits := "sexton".allowance(w, allowed, moment);
            allowed := limits.allowed;
            c.room := allowed;
            c.wake := limits.again;
            c.number := coalesce(limits.number, c.number);
            w.counted_from := limits.counted_from;
            extra := jsonb_build_object('AtLimit', limits.at_limit, 'CountedFrom', limits.counted_from);
        end if;
        if allowed > 0 then
            next_turn := "sexton".first_turn(w);
            if next_turn <= moment then
                c := "sexton".claim_in_turns(w, c);
            else
                c := "sexton".claim_in_order(w, c, next_turn);
            end if;
        end if;
        if c.seqs is not null then
            seqs := c.seqs;
            batches := c.batches;
            earlier := c.earlier;
            -- The two differ only in how they reach the tasks.
            if "sexton".dense(seqs) then
                return query
                select lane, seq, run_at, moment, id::text, key::text, payload, meta, created_at, max_attempts, max_crashes,
                    case when seq = any (earlier) then "sexton".earlier_attempts(seq) end, tenant::text, parent::text,
                    case when batches is not null then batches[width_bucket(seq, seqs)] end
                from "sexton".task where seq between seqs[1] and seqs[cardinality(seqs)]
                    and (seqs[cardinality(seqs)] - seqs[1] < cardinality(seqs) or seq - seqs[width_bucket(seq, seqs)] = 0)
                order by seq;
            else
                return query
                select lane, seq, run_at, moment, id::text, key::text, payload, meta, created_at, max_attempts, max_crashes,
                    case when seq = any (earlier) then "sexton".earlier_attempts(seq) end, tenant::text, parent::text, its_batch
                from (select unnest(seqs) as wanted, unnest(batches) as its_batch) s, lateral (
                    select seq, run_at, id, key, payload, meta, created_at, max_attempts, max_crashes, tenant, parent
                    from "sexton".task where seq = wanted offset 0) t;
            end if;
            get diagnostics returned = row_count;
            if returned < cardinality(seqs) then -- someone has deleted task rows by hand
                delete from "sexton".running r where seq = any (seqs) and (select true from "sexton".task where seq = r.seq) is null;
                c.wake := moment;
                if batches is null then -- the lane gets another try with their room
                    c.room := c.room + cardinality(seqs) - returned;
                    i := i - 1;
                end if;
            end if;
            foreach r in array w.rooms loop
                room[r] := room[r] - (allowed - c.room);
            end loop;
            bytes[w.rooms[1]] := c.bytes;
            if w.pace is not null then
                perform "sexton".take_tokens(w, allowed - c.room, moment);
            end if;
        end if;
        run_at := c.due;
        seq := c.seq;
        wake := c.wake;
        return next;
    end loop;
end $$;
CREATE FUNCTION sexton.clear_incidents(the_watch text, keys text[], task_ids text[], who text, why text) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    locked  tid[] := "sexton".lock_incidents(the_watch, keys);
    cleared text[];
    the_key text;
begin
    select array_agg(ctid), array_agg(key) into locked, cleared from "sexton".incident i
    where ctid = any (locked) and task_id = task_ids[array_position(keys, key)] and ("sexton".after_its_task(i)).key is not null;
    if cleared is null then
        return 0;
    end if;
    perform "sexton".retire_incidents(locked, 'cleared', who, why);
    foreach the_key in array cleared loop -- a watch that was removed makes no more reviews
        delete from "sexton".incident_to_review where watch = the_watch and key = the_key;
    end loop;
    perform "sexton".record_operation('clear', 'incident', cleared, the_watch, who, why);
    return cardinality(cleared);
end $$;
CREATE FUNCTION sexton.commit_in_two_phases() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    caller name := coalesce(nullif(current_setting('role'), 'none'), session_user); -- add_task runs as its owner
    target record;
begin
    if to_regclass('pg_catalog.pg_dist_partition') is null or current_setting('sexton_tx.atomic', true) = 'on' then
        return;
    end if;
    -- Reference tables are left out: they are on every node, so writes to them always take two phases.
    select logicalrelid as name, partkey into target from pg_catalog.pg_dist_partition
    where repmodel <> 't' and has_table_privilege(logicalrelid, 'insert')
      and (select relkind in ('r', 'p') and has_schema_privilege(relnamespace, 'usage') from pg_catalog.pg_class where oid = logicalrelid)
    limit 1;
    if found and target.partkey is null then
        execute format('insert into %s select where false', target.name);
    elsif found then
        execute format('insert into %s (%I) overriding system value select null where false', target.name, column_to_column_name(target.name, target.partkey));
    elsif exists (select from pg_catalog.pg_dist_partition where repmodel <> 't'
        and (has_table_privilege(caller, logicalrelid, 'delete') or has_any_column_privilege(caller, logicalrelid, 'insert, update')))
    then
        raise 'Sexton cannot commit together with distributed tables unless the role % may insert into one of them: grant that on any, and no row will be added', current_user
            using errcode = 'insufficient_privilege';
    end if;
    perform set_config('sexton_tx.atomic', 'on', true);
end $$;
CREATE FUNCTION sexton.complete(seq bigint, token bigint, result bytea) RETURNS boolean
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    perform "sexton".before_commit();
    return "sexton".succeed(array[seq], array[token], array[result]) is not null;
end $$;
CREATE FUNCTION sexton.complete_attempt(the_seq bigint, the_token bigint, result bytea) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    ignored text := "sexton".before_commit();
    moment  timestamptz := clock_timestamp();
    r       "sexton".running;
begin
    delete from "sexton".running where seq = the_seq and token = the_token returning * into r;
    if not found then
        raise 'the attempt no longer holds its task' using errcode = 'SX002';
    end if;
    if r.failures + r.crashes > 0 then
        if "sexton".made_progress(the_seq, r.attempt) then
            r.failures := 0;
            r.crashes := 0;
        end if;
    end if;
    insert into "sexton".event (seq, at, started_at, step, attempt, failures, was, state, reason, crashes, unknown, worker, result)
    values (the_seq, greatest(moment, r.started_at), r.started_at, r.step, r.attempt, r.failures, 'running', 'done', 'succeeded',
        r.crashes, r.unknown, r.worker, result);
    ignored := "sexton".record_moves(array[the_seq], r.kind, r.queue, 'running', 'done', 'succeeded', moment, nullif(array[r.spawn], '{null}'),
        retention => r.retention, keys => nullif(array[r.key], '{null}'), key_limit => r.key_limit, waited => (r.waiting is not null)::integer,
        lag => r.started_at - r.due, tenants => nullif(array[r.counted_tenant], '{null}'));
    return "sexton".announce('', '');
end $$;
CREATE FUNCTION sexton.complete_attempts(seqs bigint[], tokens bigint[], results bytea[]) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    ignored text := "sexton".before_commit();
begin
    if coalesce(cardinality("sexton".succeed(seqs, tokens, results)), 0) < cardinality(seqs) then
        raise 'the attempt no longer holds its task' using errcode = 'SX002';
    end if;
    return "sexton".announce('', '');
end $$;
CREATE FUNCTION sexton.complete_step(the_seq bigint, the_token bigint, the_name text, result bytea, took bigint, undo text, undo_payload bytea) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    ignored     text := "sexton".before_commit();
    the_attempt integer;
begin
    select attempt into the_attempt from "sexton".running where seq = the_seq and token = the_token for key share;
    if not found then
        raise 'the attempt no longer holds its task' using errcode = 'SX002';
    end if;
    if "sexton".write_steps(array[the_seq], array[the_attempt], array[the_name], '{work}', '{done}', array[result], null,
        array[took], null, array[undo], array[undo_payload]) = 0
    then
        raise 'step "%" has already ended', the_name using errcode = 'SX003';
    end if;
    return '';
end $$;
CREATE FUNCTION sexton.count_children(most integer, OUT parents bigint[], OUT more boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    notes tid[] := array(select ctid from "sexton".child_note order by spawn limit most);
    sums  record;
    s     "sexton".spawn;
begin
    more := cardinality(notes) = most;
    for sums in
        with gone as (delete from "sexton".child_note where ctid = any (notes) returning *)
        select spawn, coalesce(sum(n) filter (where state = 'done'), 0) as done, coalesce(sum(n) filter (where state = 'failed'), 0) as failed,
            coalesce(sum(n) filter (where state = 'canceled'), 0) as canceled
        from gone group by spawn order by spawn
    loop
        -- An undo counts as ended from its first note on, whatever an operator does with it later.
        update "sexton".spawn set
            done = case when is_undo then 1 else done + sums.done end,
            failed = case when is_undo then 0 else failed + sums.failed end,
            canceled = case when is_undo then 0 else canceled + sums.canceled end
        where number = sums.spawn returning * into s;
        if s.done + s.failed + s.canceled >= s.size then
            parents := parents || s.parent;
        end if;
    end loop;
end $$;
CREATE FUNCTION sexton.debounce_digest(kind text, key text) RETURNS bytea
    LANGUAGE sql STABLE
    RETURN substr(sha256(convert_to(((kind || '	'::text) || key), 'UTF8'::name)), 1, 16);
CREATE FUNCTION sexton.delete_from_view(the_id text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".change('cancel', array[the_id], '', session_user, 'deleted');
    return cardinality("sexton".change('delete', array[the_id], '', session_user, 'deleted from the view tasks')) > 0;
end $$;
CREATE FUNCTION sexton.delete_tasks(seqs bigint[], states sexton.state[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
begin
    seqs := array(select seq from "sexton".task where seq = any (seqs) order by seq for update);
    seqs := array(
        select s from unnest(seqs) s
        where (select state from "sexton".event where seq = s order by step desc limit 1) = any (array_remove(states, 'pending'))
          and not "sexton".has_work_left(s));
    perform "sexton".remove_tasks(seqs);
    return seqs;
end $$;
CREATE FUNCTION sexton.dense(seqs bigint[]) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    if cardinality(seqs) < 8 or seqs[cardinality(seqs)] - seqs[1] >= 2 * cardinality(seqs) then
        return false;
    end if;
    return seqs = array(select unnest(seqs) order by 1);
end $$;
CREATE FUNCTION sexton.describe_task(id text, kind text, queue text, payload bytea, retention bigint, keep_id bigint, key text DEFAULT NULL::text, tenant text DEFAULT NULL::text, parent text DEFAULT NULL::text, priority integer DEFAULT 0, meta jsonb DEFAULT NULL::jsonb, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, delay bigint DEFAULT NULL::bigint, debounce boolean DEFAULT false, max_attempts integer DEFAULT NULL::integer, max_crashes integer DEFAULT NULL::integer) RETURNS sexton.new_task
    LANGUAGE sql IMMUTABLE
    RETURN ROW(id, kind, queue, payload, retention, keep_id, key, tenant, parent, priority, meta, run_at, delay, debounce, COALESCE(max_attempts, 25), COALESCE(max_crashes, 5))::sexton.new_task;
CREATE FUNCTION sexton.drop_plain_turn(w sexton.want) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from "sexton".turn where ctid = any (array(
        select ctid from "sexton".turn
        where kind = w.kind and (tenant, queue, rank) between ('', w.queue, w.rank) and ('', w.queue, w.rank)
        order by tenant, queue, rank for update skip locked));
end $$;
CREATE FUNCTION sexton.earlier_attempts(the_seq bigint) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
begin
    return (
        select jsonb_build_object(
            'Attempt', attempt, 'Failures', failures, 'Crashes', crashes, 'OutcomeUnknown', unknown,
            'Again', case when isfinite(run_at) then "sexton".unix_micros(run_at) end,
            'LastError', (select error from "sexton".event where seq = the_seq and error is not null order by step desc limit 1))
            || coalesce((select jsonb_build_object('Saved', encode(checkpoint, 'base64'), 'Progress', jsonb_build_object('Done', done, 'Total', total, 'Note', note))
                from "sexton".progress where seq = the_seq), '{}')
        from "sexton".event where seq = the_seq order by step desc limit 1);
end $$;
CREATE FUNCTION sexton.end_turns(w sexton.want, turns sexton.turn[], served text[], moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into "sexton".turn (due, from_due, from_seq, rank, kind, queue, tenant, held)
    select greatest(case when t.tenant <> all (served) then t.due else moment end, head.due, a.until),
        head.due, head.seq, w.rank, w.kind, w.queue, t.tenant, a.held
    from unnest(turns) t
    cross join lateral (
        select due, seq from "sexton".ready
        where kind = w.kind and queue = "sexton".line(w.queue, t.tenant) and rank = w.rank and due is not null
          and (due, seq) >= (case t.tenant when '' then w.due else t.from_due end, case t.tenant when '' then w.seq else t.from_seq end)
        order by due, seq limit 1) head
    left join lateral (
        select * from "sexton".tenant_allowance(w, t.tenant, moment) where coalesce(w.tenant_limit, w.tenant_pace) is not null and t.tenant <> '' offset 0) a on true
    where case t.tenant when '' then head.due <= moment else head.due < "sexton".never() end;
end $$;
CREATE FUNCTION sexton.end_wait(the_seq bigint, the_name text, the_type text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    wait   "sexton".step;
begin
    select * into wait from "sexton".step where seq = the_seq and name = the_name and type = the_type and state = 'waiting';
    if not found then
        return;
    elsif wait.type = 'await' then
        update "sexton".task_signal set taken_by = the_name
        where seq = the_seq and number = (
            select number from "sexton".task_signal where seq = the_seq and name = wait.subject and taken_by is null
            order by number limit 1 for update)
        returning value into wait.result;
    elsif wait.type = 'join' then
        wait.joined := "sexton".join_result(the_seq, wait.subject);
    end if;
    wait.state := case
        when wait.result is not null or wait.joined is not null then 'done'
        when wait.until <= moment then case wait.type when 'sleep' then 'done' else 'timed_out' end
    end;
    if wait.state is not null then
        update "sexton".step set state = wait.state, ended_at = moment, result = wait.result, joined = wait.joined
        where seq = the_seq and name = the_name;
    end if;
end $$;
CREATE FUNCTION sexton.enqueue(picks integer[], independent boolean, hopeful boolean, ids text[], payloads bytea[], keys text[], metas text[], run_ats timestamp with time zone[], delays bigint[], shapes integer[], kinds text[], queues text[], priorities integer[], debounces boolean[], attempt_budgets integer[], crash_budgets integer[], retentions bigint[], keep_ids bigint[]) RETURNS integer[]
    LANGUAGE plpgsql
    AS $$
begin
    return "sexton".add_tasks(row(picks, ids, payloads, keys, null, null, metas, run_ats, delays, shapes, kinds, queues,
        priorities, debounces, attempt_budgets, crash_budgets, retentions, keep_ids)::"sexton".new_tasks, independent, expect_new => hopeful);
end $$;
CREATE FUNCTION sexton.enqueue_undo(the_seq bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    owed "sexton".step;
    undo "sexton".new_task;
begin
    -- There is a second round only if someone has taken the undo's ID, which leaves its spawn empty.
    while not exists (select from "sexton".spawn where parent = the_seq and is_undo and done < size) loop
        select * into owed from "sexton".step where seq = the_seq and name = (select "sexton".next_undo(the_seq));
        exit when not found;
        undo := jsonb_populate_record(null::"sexton".new_task, owed.undo);
        undo.payload := owed.undo_payload;
        perform "sexton".add_spawn(the_seq, owed.number, "sexton".pack_tasks(array[undo]), true);
    end loop;
end $$;
CREATE FUNCTION sexton.erase_claim_state(the_key text, the_tenant text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    kinds text[] := array(
        select distinct kind from "sexton".freed
        where the_key = any (keys) or the_tenant in (tenant, nullif("sexton".tenant_of(below_line), '')) order by 1);
begin
    perform pg_advisory_xact_lock("sexton".lock_key('gate', kind)) from unnest(kinds) kind;
    update "sexton".freed set below_line = null where kind = any (kinds) and below_line is not null;
    perform "sexton".unpark_freed(kinds, '-infinity');
    delete from "sexton".tenant_bucket where tenant = the_tenant;
    -- A task that was enqueued meanwhile keeps its turn.
    delete from "sexton".turn t where tenant = the_tenant and not exists (
        select from "sexton".ready where kind = t.kind and queue = "sexton".line(t.queue, t.tenant) and rank = t.rank and due is not null offset 0);
end $$;
CREATE FUNCTION sexton.erase_data(the_key text, the_tenant text, from_seq bigint, who text, why text, OUT erased integer, OUT next_seq bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    stretch constant integer := 50000;
    most    constant integer := 2000;
    mark    constant text := ("sexton".lineage_from(null, the_key, the_tenant))[1];
    seqs    bigint[];
    ids     text[];
begin
    if from_seq = 0 then
        perform "sexton".record_operation('erase', case when the_key is null then 'tenant' else 'key' end, '{}', null, who, why);
        perform "sexton".erase_incidents_and_schedules(the_key, the_tenant); -- so that they add no more tasks
    end if;
    next_seq := (select seq from "sexton".task where seq >= from_seq order by seq offset stretch limit 1);
    seqs := array(
        select seq from "sexton".task
        where seq >= from_seq and seq < coalesce(next_seq, 9223372036854775807) and (key = the_key or tenant = the_tenant or mark = any (lineage))
        order by seq limit most);
    -- After a find the next call starts at the same place, to catch the children and follow-ups that were being added meanwhile.
    next_seq := coalesce(seqs[1], next_seq, 0);
    seqs := seqs || "sexton".unmarked_descendants(seqs, mark);
    ids := array(select id from "sexton".task where seq = any (seqs));
    -- Without their steps and spawns, the tasks undo nothing and cancel no others as they end. The lock keeps out new ones.
    perform from "sexton".running where seq = any (seqs) order by seq for update;
    delete from "sexton".step where seq = any (seqs);
    delete from "sexton".spawn where parent = any (seqs);
    perform "sexton".cancel(seqs, '{pending,running}', 'canceled', null, null);
    erased := coalesce(cardinality("sexton".delete_tasks(seqs, '{done,failed,canceled}')), 0);
    -- This gives away nothing that the markers do not.
    perform "sexton".record_operation('erase', 'task', array_agg(id), null, who, why) from "sexton".task where id = any (ids) and payload is null having count(*) > 0;
    if erased > 0 or next_seq = 0 then
        delete from "sexton".alert where key = the_key or mark = any (lineage) or task_id in (select unnest(ids));
    end if;
    if next_seq = 0 then
        perform "sexton".erase_incidents_and_schedules(the_key, the_tenant);
        update "sexton".operation set names = array_remove(names, the_key) where names @> array[the_key] and scope = 'incident';
        perform "sexton".erase_undos(the_key, the_tenant);
        perform "sexton".erase_claim_state(the_key, the_tenant);
    end if;
end $$;
CREATE FUNCTION sexton.erase_incidents_and_schedules(the_key text, the_tenant text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    the_watch text;
begin
    if the_key <> '' then
        for the_watch in select watch from "sexton".incident_watch union select watch from "sexton".past_incident where key = the_key loop
            delete from "sexton".incident where watch = the_watch and key = the_key;
            delete from "sexton".incident_to_review where watch = the_watch and key = the_key;
        end loop;
        delete from "sexton".past_incident where key = the_key;
        delete from "sexton".schedule where key = the_key;
    else
        delete from "sexton".schedule where tenant = the_tenant;
    end if;
end $$;
CREATE FUNCTION sexton.erase_undos(the_key text, the_tenant text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update "sexton".step s set undo_payload = null,
        undo = (select jsonb_build_object('kind', s.undo -> 'kind', 'id', s.undo -> 'id') from "sexton".spawn where number = s.number)
    where ctid = any (array(
        select ctid from "sexton".step where undo ->> 'key' = the_key
        union all
        select ctid from "sexton".step where undo ->> 'tenant' = the_tenant));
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
CREATE FUNCTION sexton.expire_tasks(seqs bigint[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    moment   timestamptz := clock_timestamp();
    locked   bigint[] := array(select seq from "sexton".task where seq = any (seqs) for update skip locked);
    expired  bigint[];
    put_back integer;
begin
    with ended as materialized (
        select t.seq, t.spawn, e.at + "sexton".micros(t.retention) as expires_at
        from "sexton".task t, lateral (select state, at from "sexton".event where seq = t.seq order by step desc limit 1) e
        where t.seq = any (seqs) and e.state in ('done', 'canceled') and t.retention is not null
    ), judged as materialized (
        select seq, case
            -- It was retried and has ended again, or the clock went back.
            when expires_at > moment then expires_at
            when seq not in (select unnest(locked)) then moment
            when "sexton".has_work_left(seq) or spawn is not null and "sexton".may_run_again((select parent from "sexton".spawn where number = e.spawn))
                then moment + least(date_trunc('minute', moment - expires_at), '1 hour')
        end as again
        from ended e
    ), put_off as (
        insert into "sexton".expiry (at, seqs) select again, array_agg(seq) from judged where again is not null group by again
    )
    select array_agg(seq) filter (where again is null), count(*) filter (where again = moment) into expired, put_back from judged;
    perform "sexton".remove_tasks(expired);
    return put_back;
end $$;
CREATE FUNCTION sexton.fenced(the_name text, the_token bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if the_name = '' then
        return true;
    end if;
    perform from "sexton".lease where name = the_name and token = the_token and expires_at > clock_timestamp() for key share;
    return found;
end $$;
CREATE FUNCTION sexton.via_jsonb(value bytea) RETURNS bytea
    LANGUAGE plpgsql STABLE
    AS $$
declare
    written text;
begin
    written := convert_from(value, 'UTF8');
    if written ~ '[0-9][eE][-+]?[0-9]{3,}[[:space:]]*[],}]' then
        return null; -- jsonb would write out every digit of such a number, which can take a gigabyte
    end if;
    written := written::jsonb::text;
    return case when strpos(written, ' ') > 0 then convert_to(written, 'UTF8') end;
exception when data_exception or program_limit_exceeded then
    return null;
end $$;
CREATE FUNCTION sexton.fingerprint(payload bytea) RETURNS bytea
    LANGUAGE sql STABLE
    RETURN (substr(sha256(payload), 1, 16) || COALESCE(substr(sha256(sexton.via_jsonb(payload)), 1, 8), '\x'::bytea));
CREATE FUNCTION sexton.finish_ends(seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    while exists (select from "sexton".task_note where seq = any (seqs) and children_left) loop
        perform pg_advisory_xact_lock("sexton".lock_key('notes', ''));
        perform "sexton".read_notes();
    end loop;
end $$;
CREATE FUNCTION sexton.fire_schedules(names text[], versions bigint[], states bytea[], dues timestamp with time zone[], task_ends integer[], tasks sexton.new_tasks) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    moves  integer[];
    locked tid[]; -- the update goes by these, since on stale statistics a join by name would walk every schedule
begin
    select array_agg(i), array_agg(s.ctid) into moves, locked from generate_subscripts(names, 1) i,
    lateral (select ctid from "sexton".schedule where name = names[i] and version = versions[i] for update skip locked) s;
    if moves is null then
        return 0;
    end if;
    update "sexton".schedule s set version = nextval('"sexton".schedule_version'), state = states[i], due = dues[i]
    from unnest(moves, locked) m(i, place) where s.ctid = m.place;
    perform "sexton".add_tasks(tasks, positions => array(
        select generate_series(coalesce(task_ends[i - 1], 0) + 1, task_ends[i]) from unnest(moves) i));
    return cardinality(moves);
end $$;
CREATE FUNCTION sexton.first_turn(w sexton.want) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
begin
    return (select due from "sexton".turn where kind = w.kind and queue = w.queue and rank = w.rank and due >= w.due and tenant <> ''
            order by due limit 1);
end $$;
CREATE FUNCTION sexton.fit_batches(gathered sexton.batch[], leaders tid[], budget bigint, OUT kept_leaders tid[], OUT kept tid[], OUT seqs bigint[], OUT numbers bigint[], OUT bytes bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    most constant bigint := 16 << 20;
begin
    with batch as materialized (
        select nextval('"sexton".claim_number') as number, b.seqs, b.bytes,
            case when b.bytes > most then ("sexton".fit_bytes(row_ids, most)).kept else row_ids end as row_ids
        from (
            select *, sum(g.bytes) over (order by ordinality) - g.bytes as before
            from unnest(gathered) with ordinality g where row_ids[1] = any (leaders)) b
        where before < budget
    )
    select array(select row_ids[1] from batch), array_agg(row_id), array_agg(seq), array_agg(number), (select sum(b.bytes) from batch b)
    into kept_leaders, kept, seqs, numbers, bytes
    from (select unnest(row_ids) as row_id, unnest(b.seqs[:cardinality(row_ids)]) as seq, number from batch b order by 2) members;
end $$;
CREATE FUNCTION sexton.fit_bytes(picked tid[], budget bigint, OUT kept tid[], OUT bytes bigint, OUT tenants text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
    select array_agg(row_id), sum(size), array_agg(distinct tenant) into kept, bytes, tenants from (
        select row_id, size, tenant, sum(size) over (order by n) - size as before
        from unnest(picked) with ordinality p(row_id, n), lateral (
            select coalesce(r.bytes, "sexton".task_bytes(seq)) as size, "sexton".tenant_of(queue) as tenant
            from "sexton".ready r where ctid = row_id offset 0) r) p
    where before < budget;
end $$;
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
    insert into "sexton".total as t (n, last_at, kind, queue, was, state, reason)
    select sum(n), max(at), kind, queue, was, state, reason from gone group by kind, queue, was, state, reason
    on conflict (kind, queue, was, state, reason) do update set n = t.n + excluded.n, last_at = greatest(t.last_at, excluded.last_at);
    delete from "sexton".point where at < clock_timestamp() - interval '24 hours';
    return cardinality(rows) = most;
end $$;
CREATE FUNCTION sexton.forget_incidents(the_watch text, forget timestamp with time zone, keep_abandoned boolean, most integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    moment    timestamptz := clock_timestamp();
    kept      tid[];
    forgotten tid[];
begin
    select array_agg(ctid) filter (where keep), array_agg(ctid) filter (where not keep) into kept, forgotten
    from (
        select ctid, keep_abandoned and status = 'abandoned' as keep from "sexton".incident i
        where watch || '' = the_watch and ended_at <= forget and recovered_at is null and seen_at < forget
          and (status = 'compensated' or ("sexton".after_its_task(i)).key is not null) -- a task that is done cannot be retried
        limit most for update skip locked) recovered;
    if kept is null and forgotten is null then
        return false;
    end if;
    update "sexton".incident set recovered_at = moment, history = "sexton".add_incident_event(history, 'recovered', moment, task_id, calls)
    where ctid = any (kept);
    perform "sexton".retire_incidents(forgotten, 'recovered', null, null);
    return cardinality(kept || forgotten) = most;
end $$;
CREATE FUNCTION sexton.gather_batches(w sexton.want, picked tid[], moment timestamp with time zone) RETURNS sexton.batch[]
    LANGUAGE plpgsql
    AS $$
declare
    wait    constant interval := "sexton".micros(coalesce(w.batch_wait, 0));
    batches "sexton".batch[];
begin
    with picks as materialized (
        select row_id, n, r.* from unnest(picked) with ordinality p(row_id, n),
            lateral (select queue, key, due, seq from "sexton".ready where ctid = row_id offset 0) r
    ), groups as (
        select queue, key, min(n) as n, min(due) as first_due, w.key_limit is not distinct from 1 as in_order,
            w.batch_size * least(count(*), case when key is not null then w.key_limit end) as most
        from picks group by queue, key
    ), gathered as materialized (
        select g.n, b.* from groups g, lateral (
            select array_agg(row_id) as row_ids, array_agg(seq) as seqs, sum(bytes) as bytes,
                count(*) = w.batch_size or min(since) <= moment - wait as starts
            from (
                select *, (row_number() over () - 1) / w.batch_size as part from (
                    (select * from (
                        select * from (
                            select ctid as row_id, seq, coalesce(due_since, due) as since, coalesce(bytes, "sexton".task_bytes(seq)) as bytes from "sexton".ready
                            where kind = w.kind and queue = g.queue and rank = w.rank and due between g.first_due and moment and key is null
                            order by due, seq limit g.most for update skip locked) due_now
                        union all
                        select * from (
                            select ctid, seq, due_since, coalesce(bytes, "sexton".task_bytes(seq)) from "sexton".ready
                            where kind = w.kind and queue = g.queue and rank = w.rank and due > moment and due <= moment + wait
                              and key is null and due_since is not null
                            order by due, seq limit g.most for update skip locked) put_off) keyless
                     where g.key is null order by since, seq limit g.most)
                    union all
                    -- In a key that runs in order, a task that cannot join is a candidate too, since it holds back those behind it.
                    select row_id, seq, since, bytes from (
                        select *, bool_and(joins) over (order by seq) as unbroken from (
                            select k.*, fits and (select true from "sexton".ready where ctid = row_id and fits for update skip locked) is not null as joins
                            from (
                                select k.* from (values (false), (true)) p(parked), lateral (
                                    select ctid as row_id, seq, coalesce(due_since, due, '-infinity') as since,
                                        coalesce(bytes, "sexton".task_bytes(seq)) as bytes, fits
                                    from "sexton".ready r, lateral (
                                        select r.queue = g.queue and r.rank = w.rank and (r.parked or r.due_since is not null or r.due <= moment)
                                            and (not r.debounce or r.ctid = any (picked)) as fits) f
                                    where kind = w.kind and key = g.key and r.parked between p.parked and p.parked and (fits or g.in_order)
                                    order by r.parked, seq limit g.most) k
                                order by seq limit g.most) k
                            offset 0) candidates) keyed
                    where g.key is not null and joins and (unbroken or not g.in_order)) members
                order by part, seq) numbered
            group by part) b
    ), put_off as (
        update "sexton".ready set due_since = coalesce(due_since, due), due = coalesce(due_since, due) + wait
        where ctid = any (array(select unnest(row_ids) from gathered where not starts)) and coalesce(due, 'infinity') <= moment
    )
    select array(
        select row(row_ids, seqs, bytes)::"sexton".batch from (
            select n, row_ids, seqs, bytes from gathered where starts
            union all
            -- A picked task that its key's order keeps out stands alone, so that check_keys has it parked.
            select n, array[row_id], array[seq], 0 from picks
            where key is not null and w.key_limit = 1 and seq not in (select unnest(seqs) from gathered)) b
        order by n, seqs[1])
    into batches;
    return batches;
end $$;
CREATE FUNCTION sexton.next_undo(the_seq bigint) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (
        select name from "sexton".step s
        where seq = the_seq and undo is not null and not (state = 'failed' and tries <= 1)
          and number < coalesce((select min(number + 0) from "sexton".spawn where parent = the_seq and is_undo), number + 1)
        order by number desc limit 1);
end $$;
CREATE TABLE sexton.task_note (
    seq bigint NOT NULL,
    children_left boolean DEFAULT false NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);
ALTER TABLE ONLY sexton.task_note REPLICA IDENTITY FULL;
CREATE TABLE sexton.undoing (
    seq bigint NOT NULL,
    token bigint,
    worker text COLLATE pg_catalog."C"
);
CREATE FUNCTION sexton.has_work_left(the_seq bigint) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN CASE WHEN (SELECT true FROM sexton.task_note WHERE ((task_note.seq = has_work_left.the_seq) AND task_note.children_left) LIMIT 1) THEN true WHEN (SELECT true FROM sexton.undoing WHERE (undoing.seq = has_work_left.the_seq)) THEN (sexton.next_undo(the_seq) IS NOT NULL) ELSE false END;
CREATE FUNCTION sexton.heads(kinds text[], queues text[]) RETURNS TABLE(kind text, queue text, rank smallint, due timestamp with time zone, seq bigint)
    LANGUAGE plpgsql
    AS $$
declare
    first_queue text collate "C" := (select min(q collate "C") from unnest(queues) q);
    last_queue  text collate "C" := (select max(q collate "C") from unnest(queues) q);
begin
    return query
    with recursive tasks(kind, queue, rank, due, seq) as (
        select k collate "C", first_queue, (-32768)::smallint, null::timestamptz, null::bigint from unnest(kinds) k
        union all
        select h.kind, n.* from tasks h, lateral (
            select r.queue, r.rank, r.due, r.seq from "sexton".ready r
            where r.kind = h.kind and r.queue <= last_queue and r.due is not null
              -- A line feed sorts after the lines of all the queue's tenants, and before any other queue.
              and (r.queue, r.rank) > (case when h.queue = any (queues) then h.queue else "sexton".queue_of(h.queue) || e'\n' end, h.rank)
            order by r.queue, r.rank, r.due, r.seq limit 1) n
    ), turns(kind, queue, rank, due) as (
        select k collate "C", first_queue, (-32768)::smallint, null::timestamptz from unnest(kinds) k
        union all
        select h.kind, n.* from turns h, lateral (
            select t.queue, t.rank, t.due from "sexton".turn t
            where t.kind = h.kind and t.queue <= last_queue and (t.queue, t.rank) > (h.queue, h.rank) and t.tenant <> ''
            order by t.queue, t.rank, t.due limit 1) n
    )
    select distinct on (h.kind, h.queue, h.rank) h.kind::text, h.queue::text, h.rank, h.due, h.seq
    from (select * from tasks union all select *, 0 from turns) h
    where h.queue = any (queues) and h.due < 'infinity'
    order by h.kind, h.queue, h.rank, h.due, h.seq;
end $$;
CREATE FUNCTION sexton.hint(kind text, queue text, rank smallint, due timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    is_due boolean := due <= clock_timestamp();
    hints  text := coalesce(current_setting('sexton_tx.hints', true), '');
begin
    if octet_length(hints) > 16000 then
        hints := set_config('sexton_tx.hints', e'poll\n' || regexp_replace(hints, e'[^\n]*\t[^\n]*\n', '', 'g'), true);
    elsif not starts_with(hints, e'poll\n') then
        hints := set_config('sexton_tx.hints', hints || format(e'%s\t%s\t%s\t%s\t%s\n',
            kind, queue, rank, "sexton".unix_micros(case when is_due then least(due, now()) else due end), is_due), true);
    end if;
end $$;
CREATE FUNCTION sexton.hint_word(word text) RETURNS text
    LANGUAGE sql
    RETURN set_config('sexton_tx.hints'::text, concat(current_setting('sexton_tx.hints'::text, true), word, '
'), true);
CREATE FUNCTION sexton.is_open(the_seq bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from "sexton".running where seq = the_seq) or exists (select from "sexton".ready where seq = the_seq);
end $$;
CREATE FUNCTION sexton.is_undone(the_seq bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
declare
    the_spawn bigint;
begin
    while the_seq is not null loop
        the_spawn := (select spawn from "sexton".task where seq = the_seq);
        if the_spawn = 0 or exists (select from "sexton".undoing where seq = the_seq) then
            return true;
        end if;
        the_seq := (select parent from "sexton".spawn where number = the_spawn and not is_undo);
    end loop;
    return false;
end $$;
CREATE FUNCTION sexton.join_result(the_seq bigint, spawn_name text) RETURNS integer[]
    LANGUAGE plpgsql STABLE
    AS $$
declare
    children "sexton".spawn_state;
begin
    select * into children from "sexton".spawn_state
    where number = (select number from "sexton".step where seq = the_seq and name = spawn_name and type = 'spawn');
    return case
        when not found then array[0, 0, 0]
        when children.done + children.failed + children.canceled = children.size then array[children.done, children.failed, children.canceled]
    end;
end $$;
CREATE FUNCTION sexton.legal(was sexton.state, state sexton.state, reason sexton.reason) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    return case was
        when 'running' then case state
            when 'done' then reason = 'succeeded'
            when 'failed' then reason in ('error', 'panic', 'timeout', 'permanent', 'worker_lost')
            when 'pending' then reason in ('error', 'panic', 'timeout', 'worker_lost', 'snoozed', 'interrupted', 'unseen', 'waiting')
            when 'canceled' then reason in ('canceled', 'parent_ended')
            else false
        end
        when 'pending' then case state
            when 'pending' then reason in ('rescheduled', 'woken')
            when 'canceled' then reason in ('canceled', 'superseded', 'parent_ended')
            else false
        end
        when 'done' then false
        else state = 'pending' and reason = 'retried'
    end;
end $$;
CREATE FUNCTION sexton.line(queue text, tenant text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (tenant <> ''::text) THEN ((queue || '	'::text) || tenant) ELSE queue END;
CREATE FUNCTION sexton.line_head(w sexton.want, OUT due timestamp with time zone, OUT seq bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
    select r.due, r.seq into due, seq from "sexton".ready r
    where kind = w.kind and queue = w.queue and rank = w.rank and r.due is not null and (r.due, r.seq) >= (w.due, w.seq)
    order by r.due, r.seq limit 1;
end $$;
CREATE FUNCTION sexton.lineage_from(lineage text[], key text, tenant text) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    return (select array_agg(distinct mark) from unnest(lineage || array['key:' || key, 'tenant:' || tenant]) mark where mark is not null);
end $$;
CREATE FUNCTION sexton.lines(the_kind text, the_queue text, only_due boolean) RETURNS TABLE(line text, rank smallint, held boolean)
    LANGUAGE sql STABLE
    AS $$
    with recursive ranks(rank) as (
        select (-32768)::smallint
        union all
        select (select min(r.rank) from "sexton".ready r where r.kind = the_kind and r.queue = the_queue and r.rank > ranks.rank and r.due is not null)
        from ranks where rank is not null
    )
    select the_queue, rank, false from ranks where rank > -32768
    union all
    select "sexton".line(the_queue, tenant), rank, bool_or(held is not null and due > now())
    from (select * from "sexton".turn
          where kind = the_kind and queue = the_queue and tenant <> '' and (not only_due or due <= now() or held is not null)
          order by rank, due limit 100000) turns
    group by tenant, rank
$$;
CREATE FUNCTION sexton.lock_incidents(the_watch text, keys text[]) RETURNS tid[]
    LANGUAGE plpgsql
    AS $$
begin
    return array(
        select i.ctid from (select distinct k collate "C" as k from unnest(keys) k order by 1) sorted,
        lateral (select ctid from "sexton".incident where watch = the_watch and key = sorted.k for update) i);
end $$;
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
    tenant text COLLATE pg_catalog."C",
    parent text COLLATE pg_catalog."C",
    spawn bigint,
    lineage text[] COLLATE pg_catalog."C",
    CONSTRAINT whole_or_marker CHECK (
CASE
    WHEN (seq IS NULL) THEN (digest IS NOT NULL)
    ELSE ((payload IS NOT NULL) AND (queue IS NOT NULL) AND (((max_attempts > 0) AND (max_crashes > 0)) IS TRUE))
END)
);
CREATE FUNCTION sexton.lock_key(purpose text, name text) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN hashtextextended(((purpose || ':'::text) || name), (('sexton.task'::regclass)::oid)::bigint);
CREATE FUNCTION sexton.lock_parents(spawns bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    parents bigint[] := array(select parent from "sexton".spawn where number = any (spawns) and not is_undo);
begin
    -- A task can move between ready and running after one is searched and before the other is.
    while exists (select from unnest(parents) p where "sexton".is_open(p)) loop
        parents := array(
            select unnest(parents)
            except select * from (select seq from "sexton".ready where seq = any (parents) order by seq for key share) r
            except select * from (select seq from "sexton".running where seq = any (parents) order by seq for key share) r);
    end loop;
end $$;
CREATE FUNCTION sexton.made_progress(the_seq bigint, the_attempt integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from "sexton".step where seq = the_seq and attempt = the_attempt and state in ('done', 'failed', 'timed_out'));
end $$;
CREATE FUNCTION sexton.make_ready(seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into "sexton".ready (seq, due, retention, step, rank, debounce, kind, queue, key, attempt, failures, crashes, unknown, spawn, waiting, bytes)
    select t.seq,
        -- Only a snooze that keeps its place is due earlier than now.
        case when e.reason = 'snoozed' then e.run_at else greatest(e.at, e.run_at) end,
        t.retention, e.step + 1,
        4 * t.priority + case
            when e.crashes > 0 and e.crashes >= least(3, t.max_crashes - 1) then 2 -- a suspect, as in store.Task.Suspect
            when e.reason in ('interrupted', 'unseen', 'worker_lost') then 1
            else 0
        end,
        t.debounce, t.kind, "sexton".line(t.queue, t.tenant), t.key, e.attempt, e.failures, e.crashes, e.unknown,
        t.spawn, nullif(e.reason = 'waiting', false),
        octet_length(t.payload) + coalesce(pg_column_size(t.meta), 0) + coalesce(octet_length(e.error), 0)
            + coalesce((select octet_length(checkpoint) from "sexton".progress where seq = t.seq), 0)
    from "sexton".task t, lateral (select * from "sexton".event where seq = t.seq order by step desc limit 1) e
    where t.seq = any (seqs);
end $$;
CREATE FUNCTION sexton.may_run_again(the_seq bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return case
        when "sexton".is_open(the_seq) then true
        when (select state from "sexton".event where seq = the_seq order by step desc limit 1) in ('failed', 'canceled') then not "sexton".is_undone(the_seq)
        else false
    end;
end $$;
CREATE FUNCTION sexton.most_children_canceled() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN 10000;
CREATE FUNCTION sexton.never() RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    RETURN '9999-12-31 23:59:59.999999+00'::timestamp with time zone;
CREATE FUNCTION sexton.new_id() RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    bits bit(130) := ("sexton".unix_micros(clock_timestamp()) / 1000)::bit(48) || ('x' || encode(sha256(uuid_send(gen_random_uuid())), 'hex'))::bit(80) || b'00';
begin
    return (select string_agg(substr('0123456789abcdefghjkmnpqrstvwxyz', substring(bits from i for 5)::integer + 1, 1), '' order by i)
        from generate_series(1, 130, 5) i);
end $$;
CREATE FUNCTION sexton.note_incident_ends(kind text, keys text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into "sexton".incident_to_review (watch, key)
    select substr(kind, length('sexton:watch:') + 1), k from unnest(keys) k where k is not null;
end $$;
CREATE FUNCTION sexton.note_tasks(seqs bigint[], children_left boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if cardinality(seqs) > 0 then
        insert into "sexton".task_note (seq, children_left) select unnest(seqs), children_left;
        perform "sexton".hint_word('notes');
    end if;
end $$;
CREATE FUNCTION sexton.note_waits(seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".note_tasks(array(select distinct seq from "sexton".step where seq = any (seqs) and state = 'waiting' and type <> 'sleep'));
end $$;
CREATE FUNCTION sexton.open_incidents(the_watch text, keys text[], task_ids text[], payloads bytea[], the_budget integer, read_at timestamp with time zone, reopen boolean, fence text, fence_token bigint) RETURNS integer[]
    LANGUAGE plpgsql
    AS $$
begin
    return "sexton".record_findings(the_watch, keys, task_ids, payloads, the_budget, read_at, 0, false, fence, fence_token, reopen, '', '', '', '');
end $$;
CREATE FUNCTION sexton.open_transactions() RETURNS xid[]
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
CREATE FUNCTION sexton.pack_tasks(tasks sexton.new_task[]) RETURNS sexton.new_tasks
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    return (
        select row(array_agg(ordinality::integer order by id collate "C", ordinality),
            array_agg(id), array_agg(payload), array_agg(key), array_agg(tenant), array_agg(parent), array_agg(meta::text),
            array_agg(run_at), array_agg(delay), array_agg(ordinality::integer order by ordinality), array_agg(kind), array_agg(queue),
            array_agg(priority), array_agg(debounce), array_agg(max_attempts), array_agg(max_crashes), array_agg(retention), array_agg(keep_id)
        )::"sexton".new_tasks
        from unnest(tasks) with ordinality);
end $$;
CREATE FUNCTION sexton.park(the_kind text, keys text[], seqs bigint[], moment timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    most  constant integer := 4000;
    moved integer;
begin
    update "sexton".ready set parked = true, due = null, due_since = coalesce(due_since, due)
    where ctid = any (array(
        select r.ctid from unnest(keys, seqs) b(key, seq), lateral (
            select ctid from "sexton".ready
            where kind = the_kind and key = b.key and (parked, seq) >= (false, b.seq) and parked <= false
              and coalesce(due, moment) <= moment -- written so that it cannot pick the lane index
            order by parked, seq for update skip locked) r
        limit most));
    get diagnostics moved = row_count;
    return moved < most;
end $$;
CREATE FUNCTION sexton.prune(most integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz := clock_timestamp();
    batch   record;
    batches tid[] := '{}';
    seqs    bigint[] := '{}';
    tasks   integer := 0;
    markers integer;
    alerts  integer;
    cursors integer;
    leases  integer;
    actions integer;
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
        tasks := cardinality(seqs) - "sexton".expire_tasks(seqs);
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
    delete from "sexton".operation where ctid = any (array(
        select ctid from (select ctid, at from "sexton".operation order by seq limit most) o where at < moment - interval '2160 hours'));
    get diagnostics actions = row_count;
    delete from "sexton".pause where ctid = any (array(
        select ctid from "sexton".pause where until <= moment for update skip locked));
    -- An array, because OR would skip the later calls.
    return true = any (array["sexton".prune_claim_state(most), "sexton".prune_incidents(most), "sexton".fold_tallies(),
        greatest(tasks, markers, alerts, cursors, leases, actions) >= most]);
end $$;
CREATE FUNCTION sexton.prune_claim_state(most integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz := clock_timestamp();
    buckets integer;
begin
    delete from "sexton".tenant_bucket where ctid = any (array(
        select ctid from "sexton".tenant_bucket where full_at <= moment order by full_at limit most for update skip locked));
    get diagnostics buckets = row_count;
    return greatest(buckets, "sexton".prune_debounced(most, moment)) >= most;
end $$;
CREATE FUNCTION sexton.prune_debounced(most integer, moment timestamp with time zone) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    checked tid[] := array(select ctid from "sexton".debounce_start where check_at <= moment order by check_at limit most for update skip locked);
begin
    delete from "sexton".debounce_start d
    where ctid = any (checked) and (select true from "sexton".task where seq = d.seq) is null
      and (d.seq < (select max(seq) from "sexton".debounce_start where digest = d.digest)
        or d.seq = (select min(seq) from "sexton".debounce_start where digest = d.digest));
    update "sexton".debounce_start set check_at = moment + interval '24 hours' where ctid = any (checked);
    return cardinality(checked);
end $$;
CREATE FUNCTION sexton.prune_incidents(most integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    cutoff    timestamptz := clock_timestamp() - interval '720 hours';
    past      integer;
    recovered integer;
begin
    delete from "sexton".past_incident where ctid = any (array(
        select ctid from "sexton".past_incident where over_at <= cutoff order by over_at limit most for update skip locked));
    get diagnostics past = row_count;
    delete from "sexton".incident where ctid = any (array(
        select ctid from "sexton".incident where recovered_at <= cutoff and ended_at is not null
        order by recovered_at limit most for update skip locked));
    get diagnostics recovered = row_count;
    return greatest(past, recovered) >= most;
end $$;
CREATE FUNCTION sexton.queue_of(line text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN split_part(line, '	'::text, 1);
CREATE FUNCTION sexton.random_start() RETURNS bigint
    LANGUAGE sql
    RETURN (- ((random() * ('1000000000'::numeric)::double precision))::bigint);
CREATE FUNCTION sexton.read_notes() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    most    constant integer := 5000;
    counted record;
    seqs    bigint[];
    parents bigint[];
    more    boolean;
    undone  "sexton".undoing;
begin
    if (select min(seq) from "sexton".task_note) is null and (select min(spawn) from "sexton".child_note) is null then
        return false;
    elsif not pg_try_advisory_xact_lock("sexton".lock_key('notes', '')) then
        return true;
    end if;
    counted := "sexton".count_children(most);
    with gone as (delete from "sexton".task_note where ctid = any (array(select ctid from "sexton".task_note order by seq limit most)) returning *)
    select array_agg(seq) || counted.parents, array_agg(seq) filter (where children_left), counted.more or count(*) = most
    into seqs, parents, more from gone;
    perform "sexton".wake(seqs);
    if parents is not null then
        -- The lock is the one that a retry takes. A parent that was retried keeps its children.
        perform from "sexton".task where seq = any (parents) order by seq for no key update;
        perform "sexton".cancel_children(array(
            select p from unnest(parents) p where (select state from "sexton".event where seq = p order by step desc limit 1) in ('failed', 'canceled')));
    end if;
    for undone in select * from "sexton".undoing where seq = any (seqs) order by seq for update loop
        if "sexton".next_undo(undone.seq) is null then
            -- begin_undoing may have been unsure.
            delete from "sexton".undoing where seq = undone.seq and not exists (select from "sexton".spawn where parent = undone.seq and is_undo);
        elsif undone.worker is null then
            perform "sexton".enqueue_undo(undone.seq);
        end if;
    end loop;
    return more;
end $$;
CREATE FUNCTION sexton.ready_added() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
declare
    lane    record;
    low     bigint;
    high    bigint;
    tenants boolean := false;
    ignored text;
begin
    for lane in
        select kind, "sexton".queue_of(queue) as queue, rank, min(due) as due, min(seq) as low, max(seq) as high,
            count(*) filter (where step = 1) as fresh, max(octet_length(queue)) as line_length
        from added group by 1, 2, 3
    loop
        if lane.fresh > 0 then
            insert into "sexton".tally (n, kind, queue, was, state, reason) values (lane.fresh, lane.kind, lane.queue, '', 'pending', 'enqueued');
        end if;
        ignored := "sexton".hint(lane.kind, lane.queue, lane.rank, lane.due);
        low := least(low, lane.low);
        high := greatest(high, lane.high);
        tenants := tenants or lane.line_length > octet_length(lane.queue);
    end loop;
    if tenants then
        insert into "sexton".turn (due, from_due, from_seq, rank, kind, queue, tenant)
        select min(due), min(due), min(seq), rank, kind, "sexton".queue_of(queue), "sexton".tenant_of(queue)
        from added where "sexton".tenant_of(queue) <> '' and due < "sexton".never() group by kind, added.queue, rank;
    end if;
    -- In a SERIALIZABLE transaction these probes would conflict with every other that ends or adds a task. Only
    -- a host's can be one, and there the library adds rows only for tasks that it has just made or has locked.
    if low is null or current_setting('transaction_isolation') = 'serializable' then
        return null;
    end if;
    -- New tasks lie beyond every row of running and event, so two probes of their range clear them all.
    if exists (select from "sexton".running where seq between low and high) or exists (select from "sexton".event where seq between low and high) then
        perform from added a
        left join lateral (select step, state from "sexton".event where seq = a.seq order by step desc limit 1) e on true
        where a.step <> coalesce(e.step, 0) + 1 or e.state <> 'pending' or (select true from "sexton".running where seq = a.seq);
        if found then
            raise 'a task that is running or has ended cannot be pending too' using errcode = 'check_violation';
        end if;
    end if;
    return null;
end $$;
CREATE FUNCTION sexton.record(seqs bigint[], tokens bigint[], names text[], types text[], states text[], results bytea[], errors text[], durations bigint[], subjects text[], undos text[], undo_payloads bytea[], progresses text[], checkpoints bytea[], redos text[]) RETURNS boolean[]
    LANGUAGE plpgsql
    AS $$
declare
    attempts integer[];
    i        integer;
begin
    -- The lock is the fence: an attempt cannot end until this commits. It is taken in the order in which others delete the rows.
    select array_agg(attempt order by n) into attempts from (
        select n, (select attempt from "sexton".running where seq = h.seq and token = h.token for key share) as attempt
        from (select * from unnest(seqs, tokens) with ordinality u(seq, token, n) order by seq offset 0) h offset 0) held;
    if names is not null then
        perform "sexton".write_steps(seqs, attempts, names, types, states, results, errors, durations, subjects, undos, undo_payloads);
        foreach i in array array_positions(states, 'waiting') loop
            if attempts[i] is not null then
                perform "sexton".end_wait(seqs[i], names[i], types[i]);
            end if;
        end loop;
    end if;
    if redos is not null then
        update "sexton".step s set redo = (select attempt from "sexton".running where seq = s.seq) where ctid = any (array(
            select (select ctid from "sexton".step where seq = r.seq and name = wanted and state in ('done', 'failed', 'timed_out'))
            from unnest(seqs, attempts, redos) r(seq, attempt, list), jsonb_array_elements_text(list::jsonb) wanted
            where r.attempt is not null));
    end if;
    if progresses is not null then
        insert into "sexton".progress (seq, done, total, note)
        select distinct on (seq) seq, (progress::json ->> 'Done')::bigint, (progress::json ->> 'Total')::bigint, progress::json ->> 'Note'
        from unnest(seqs, attempts, progresses) with ordinality r(seq, attempt, progress, n)
        where attempt is not null and progress is not null order by seq, n desc
        on conflict (seq) do update set done = excluded.done, total = excluded.total, note = excluded.note;
    end if;
    if checkpoints is not null then
        insert into "sexton".progress (seq, checkpoint)
        select distinct on (seq) seq, saved
        from unnest(seqs, attempts, checkpoints) with ordinality r(seq, attempt, saved, n)
        where attempt is not null and saved is not null order by seq, n desc
        on conflict (seq) do update set checkpoint = excluded.checkpoint;
    end if;
    return array(select attempt is not null from unnest(attempts) attempt);
end $$;
CREATE FUNCTION sexton.record_debounced(picked tid[], moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into "sexton".debounce_start (seq, check_at, digest)
    select seq, moment + interval '24 hours', "sexton".debounce_digest(kind, key) from "sexton".ready r
    where ctid = any (picked) and debounce and key is not null
      and (select true from "sexton".debounce_start where digest = "sexton".debounce_digest(r.kind, r.key) and seq = r.seq) is null;
end $$;
CREATE FUNCTION sexton.record_failures(seqs bigint[], follow_up boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    batch record;
begin
    for batch in
        with failed as (
            select t.*, e.attempt, coalesce(e.error, '') as error, "sexton".lineage_from(t.lineage, t.key, t.tenant) as handed_down
            from "sexton".task t, lateral (select * from "sexton".event where seq = t.seq order by step desc limit 1) e
            where t.seq = any (seqs)
            order by t.seq
        ), alerted as (
            insert into "sexton".alert (type, kind, task_id, error, lineage)
            select 'task_failed', kind, id, left(error, 1000), handed_down from failed
        )
        select handed_down, array_agg("sexton".describe_task(
            format('sexton:failed:%s:%s', seq, attempt), kind || ':failed', queue, payload, retention, 0, tenant => tenant, priority => priority,
            meta => coalesce(meta, '{}') || jsonb_build_object('sexton:failed:id', id, 'sexton:failed:error', error))) as tasks
        from failed where follow_up group by handed_down
    loop
        perform "sexton".add_tasks("sexton".pack_tasks(batch.tasks), the_lineage => batch.handed_down);
    end loop;
end $$;
CREATE FUNCTION sexton.record_findings(the_watch text, keys text[], task_ids text[], payloads bytea[], the_budget integer, read_at timestamp with time zone, seen_within bigint, ends_noted boolean, fence text, fence_token bigint, reopen boolean, if_task text, if_status text, who text, why text) RETURNS integer[]
    LANGUAGE plpgsql
    AS $$
declare
    moment    timestamptz := clock_timestamp();
    positions integer[]; -- of the findings that change anything, in the order of their keys
    ended     text[];    -- the keys whose incident may give way to a new one
    locked    tid[];
    p         integer;
    opened    integer[]; -- these three hold positions too
    resumed   integer[];
    recurring integer[];
begin
    if not "sexton".fenced(fence, fence_token) then
        return null;
    end if;
    -- While a backlog lasts, most rows are found again with their task still waiting. Those cost one read, and no write.
    select array_agg(n order by keys[n] collate "C"), array_agg(i.key) filter (where i.key is not null and (reopen or i.is_over))
    into positions, ended
    from generate_subscripts(keys, 1) n
    left join lateral (
        select key, seen_at, ended_at, ended_at <= read_at and (status = 'resolved' or recovered_at <= read_at) as is_over
        from "sexton".incident where watch = the_watch and key = keys[n] limit 1) i on true
    where i.key is null or reopen or i.ended_at is not null or seen_within = 0 or i.seen_at <= moment - "sexton".micros(seen_within)
       or (select true from "sexton".incident_to_review where watch = the_watch and key = keys[n] limit 1);
    if positions is null then
        return '{}';
    end if;
    if ended is not null then
        locked := "sexton".lock_incidents(the_watch, ended);
        select array_agg(ctid), array_agg(key) into locked, ended from "sexton".incident i
        where ctid = any (locked) and case
            when if_task <> '' then task_id = if_task and ("sexton".after_its_task(i)).status = if_status
            when reopen and ("sexton".after_its_task(i)).key is not null then true
            else ended_at <= read_at and (status = 'resolved' or recovered_at <= read_at)
        end;
        perform "sexton".retire_incidents(locked, null, null, null);
    end if;
    if if_task <> '' then
        positions := array(select n from unnest(positions) n where keys[n] = any (ended));
    end if;
    -- The upsert also locks the compensated incidents that are to go on.
    with found as (
        insert into "sexton".incident as old (opened_at, seen_at, calls, budget, watch, key, status, task_id, payload, recurrences, history)
        select moment, moment, 0, the_budget, the_watch, keys[n], 'open', task_ids[n], payloads[n],
            coalesce((
                select case when not reopen and calls > 0 and status in ('compensated', 'resolved') then recurrences + 1 end
                from "sexton".past_incident where key = keys[n] and watch = the_watch order by seq desc limit 1), 0),
            array[row(moment, 0, 1, case when reopen then 'reopened' else 'opened' end, task_ids[n],
                null, nullif(who, ''), nullif(why, ''))::"sexton".incident_event]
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
    foreach p in array coalesce(resumed, '{}') loop
        update "sexton".incident set status = 'open', ended_at = null, task_id = task_ids[p], payload = payloads[p],
            history = "sexton".add_incident_event(history, 'found_again', moment, task_ids[p], calls)
        where watch = the_watch and key = keys[p];
    end loop;
    if opened is not null then
        insert into "sexton".tally (n, kind, queue, was, state, reason) values (cardinality(opened), the_watch, '', '', '', 'opened');
        if reopen then
            perform "sexton".record_operation('reopen', 'incident', array(select keys[n] from unnest(opened) n), the_watch, who, why);
        end if;
    end if;
    if recurring is not null then
        insert into "sexton".alert (type, task_id, watch, key) select 'incident_recurring', task_ids[n], the_watch, keys[n] from unnest(recurring) n;
    end if;
    if not ends_noted then
        insert into "sexton".incident_to_review (keep, watch, key) select true, the_watch, keys[n] from unnest(opened || resumed) n;
    end if;
    return coalesce(opened || resumed, '{}');
end $$;
CREATE FUNCTION sexton.record_moves(seqs bigint[], kind text, queue text, was sexton.state, state sexton.state, reason sexton.reason, moment timestamp with time zone, spawns bigint[], retention bigint DEFAULT NULL::bigint, keys text[] DEFAULT NULL::text[], key_limit integer DEFAULT NULL::integer, waited bigint DEFAULT 0, lag interval DEFAULT NULL::interval, tokens bigint[] DEFAULT NULL::bigint[], follow_up boolean DEFAULT false, tenants text[] DEFAULT NULL::text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    ignored text;
begin
    insert into "sexton".tally (at, n, lag, kind, queue, was, state, reason)
    values (moment, cardinality(seqs), extract(epoch from lag) * 1000000, kind, queue, was, state, reason);
    if waited > 0 then
        insert into "sexton".tally (at, n, kind, queue, was, state, reason) values (moment, waited, kind, queue, 'waiting', '', '');
    end if;
    if retention is not null and state in ('done', 'canceled') then
        insert into "sexton".expiry (at, seqs) values (moment + "sexton".micros(retention), seqs);
    end if;
    if keys is not null then
        insert into "sexton".freed (key_limit, kind, keys) values (key_limit, kind, keys);
        if state <> 'pending' and starts_with(kind, 'sexton:watch:') then
            ignored := "sexton".note_incident_ends(kind, keys);
        end if;
    end if;
    if tenants is not null then
        insert into "sexton".freed (kind, keys, tenant) select kind, '{}', t from unnest(tenants) t;
    end if;
    if spawns is not null and (state <> 'pending' or reason = 'retried') then
        insert into "sexton".child_note (spawn, n, state)
        select s, case when reason = 'retried' then -count(*) else count(*) end, case when reason = 'retried' then was else state end
        from unnest(spawns) s group by s;
        ignored := "sexton".hint_word('notes');
    end if;
    if state = 'pending' then
        ignored := "sexton".make_ready(seqs);
        if reason = 'waiting' then
            ignored := "sexton".note_waits(seqs);
        elsif reason = 'interrupted' then
            ignored := "sexton".alert_interruptions(seqs);
        end if;
    elsif state <> 'done' then
        if state = 'failed' then
            ignored := "sexton".record_failures(seqs, follow_up);
        end if;
        ignored := "sexton".begin_undoing(seqs, tokens);
        if reason <> 'parent_ended' then -- cancel_children goes down by itself, so that a deep tree needs no deep stack
            ignored := "sexton".cancel_children(seqs);
        end if;
    end if;
end $$;
CREATE FUNCTION sexton.record_operation(action text, scope text, names text[], detail text, actor text, note text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into "sexton".operation (action, scope, names, detail, actor, note)
    values (action, scope, array(select n from unnest(names) n order by n collate "C"), nullif(detail, ''), nullif(actor, ''), nullif(note, ''));
end $$;
CREATE FUNCTION sexton.recover(message text, most integer) RETURNS TABLE(id text, kind text, attempt integer, worker text, state text)
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_column
declare
    moment timestamptz := clock_timestamp();
    lapsed record;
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
            for id, kind, attempt, state in
                with taken as materialized (select * from "sexton".take_back(lapsed.id, null, 'worker_lost', message, most))
                select t.id, t.kind, b.attempt, b.state
                from taken b, lateral (select id, kind from "sexton".task where seq = b.seq offset 0) t order by b.seq
            loop
                worker := lapsed.id;
                most := most - 1;
                return next;
            end loop;
            perform "sexton".remove_worker(lapsed.id);
        end if;
    end loop;
    perform "sexton".read_notes();
    perform "sexton".unpark_all();
end $$;
CREATE TABLE sexton.held_under (
    kind text NOT NULL COLLATE pg_catalog."C",
    key_limit integer DEFAULT 0 NOT NULL,
    tenant_limit integer DEFAULT 0 NOT NULL,
    tenant_pace bigint DEFAULT 0 NOT NULL,
    tenant_burst integer DEFAULT 0 NOT NULL,
    batch_size integer DEFAULT 0 NOT NULL,
    batch_wait bigint DEFAULT 0 NOT NULL
);
CREATE FUNCTION sexton.release_held(old sexton.held_under, new_key_limit integer, new_batch_wait bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    most    constant integer := 10000;
    moment  timestamptz := clock_timestamp();
    parked  tid[] := '{}';
    put_off tid[] := '{}';
begin
    if not "sexton".take_gate(old.kind) then
        return false;
    end if;
    if old.key_limit > 0 and new_key_limit = 0 then
        parked := array(select ctid from "sexton".ready where kind = old.kind and due is null order by key limit most for update skip locked);
    elsif old.key_limit > 0 and new_key_limit > old.key_limit then
        insert into "sexton".freed (key_limit, kind, keys)
        with recursive keys(key) as (
            select min(key) from "sexton".ready where kind = old.kind and due is null
            union all
            select (select min(key) from "sexton".ready where kind = old.kind and due is null and key > p.key) from keys p where p.key is not null
        )
        select new_key_limit, old.kind, array_agg(key) from keys where key is not null having count(*) > 0;
    end if;
    if old.batch_wait > 0 then
        put_off := array(
            select ctid from "sexton".ready where kind = old.kind and due > moment and due - "sexton".micros(old.batch_wait) = due_since
            limit most for update skip locked);
    end if;
    perform "sexton".return_to_lanes(parked || put_off),
        "sexton".release_turns(array(select ctid from "sexton".turn where kind = old.kind and held is not null for update skip locked));
    -- Under the same wait, another call would meet the tasks that claims have put off again. The rest start when their wait ends.
    if cardinality(parked) = most or cardinality(put_off) = most and new_batch_wait <> old.batch_wait then
        return false;
    end if;
    delete from "sexton".held_under h where kind = old.kind and h = old;
    return true;
end $$;
CREATE FUNCTION sexton.release_turns(row_ids tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    lane   record;
begin
    for lane in
        with released as (update "sexton".turn set due = moment, held = null where ctid = any (row_ids) returning kind, queue, rank)
        select distinct * from released
    loop
        perform "sexton".hint(lane.kind, lane.queue, lane.rank, moment);
    end loop;
end $$;
CREATE FUNCTION sexton.remove_tasks(seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
begin
    insert into "sexton".tally (n, kind, queue, was, state, reason)
    select count(*), t.kind, t.queue, e.state, '', ''
    from "sexton".task t, lateral (select state from "sexton".event where seq = t.seq order by step desc limit 1) e
    where t.seq = any (seqs) group by t.kind, t.queue, e.state;
    -- The children of a task that was undone must not become retryable for its going.
    update "sexton".task set spawn = 0 where seq = any (array(
        select c.seq from (select * from "sexton".spawn where parent = any (seqs) and not is_undo and "sexton".is_undone(parent) offset 0) s,
            lateral (select seq from "sexton".task where seq between s.first_seq and s.last_seq and spawn = s.number offset 0) c));
    delete from "sexton".event where seq = any (seqs);
    delete from "sexton".progress where seq = any (seqs);
    delete from "sexton".step where seq = any (seqs);
    delete from "sexton".task_signal where seq = any (seqs);
    delete from "sexton".spawn where parent = any (seqs);
    delete from "sexton".undoing where seq = any (seqs);
    delete from "sexton".task where seq = any (seqs) and keep_id = 0;
    update "sexton".task set digest = "sexton".fingerprint(payload), forget_at = moment + "sexton".micros(keep_id),
        seq = null, created_at = null, run_at = null, retention = null, keep_id = null, max_attempts = null,
        max_crashes = null, priority = null, debounce = null, queue = null, key = null, payload = null, meta = null,
        tenant = null, parent = null, spawn = null, lineage = null
    where seq = any (seqs);
end $$;
CREATE FUNCTION sexton.remove_worker(the_worker text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if pg_try_advisory_xact_lock("sexton".lock_key('exchange', the_worker)) then
        delete from "sexton".worker where id = the_worker and not exists (select from "sexton".running where worker = the_worker);
    end if;
end $$;
CREATE FUNCTION sexton.require_format(code integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if code < 1 then
        raise 'the database has format 2, which is too new for this version of Sexton: upgrade the program' using errcode = 'SX001';
    elsif code > 2 then
        raise 'the database has format 2, and this version of Sexton needs %: run Migrate', code using errcode = 'SX001';
    elsif current_setting('synchronous_standby_names') <> '' and current_setting('transaction_read_only') = 'off' then
        perform "sexton".await_standby();
    end if;
    if current_setting('citus.version', true) is not null then
        perform "sexton".commit_in_two_phases();
    end if;
end $$;
CREATE FUNCTION sexton.retire_incidents(locked tid[], event_type text, who text, why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
begin
    with gone as (
        delete from "sexton".incident i where ctid = any (locked)
        returning case when status = 'open' then coalesce("sexton".after_its_task(i), i) else i end as incident
    )
    insert into "sexton".past_incident (over_at, opened_at, seen_at, ended_at, calls, budget, watch, key, status, task_id, payload,
        abandoned_at, recovered_at, recurrences, cause, history)
    select moment, opened_at, seen_at, coalesce(ended_at, moment), calls, budget, watch, key, status, task_id, payload,
        abandoned_at, recovered_at, recurrences, cause,
        case when event_type is null then history else "sexton".add_incident_event(history, event_type, moment, task_id, calls, null, who, why) end
    from (select (incident).* from gone) g;
end $$;
CREATE FUNCTION sexton.retry(seqs bigint[], states sexton.state[], who text, why text) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    retried bigint[] := "sexton".revive(seqs, states, who, why, with_parents => false);
    parents bigint[] := retried;
begin
    while parents is not null loop
        seqs := "sexton".canceled_children(parents);
        exit when cardinality(seqs) = 0;
        parents := "sexton".revive(seqs, '{canceled}', who, why, with_parents => true);
    end loop;
    return retried;
end $$;
CREATE FUNCTION sexton.return_to_lanes(row_ids tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    lane   record;
begin
    for lane in
        with returned as (
            update "sexton".ready set parked = false, due = moment where ctid = any (row_ids) returning kind, queue, rank
        ), turns as (
            insert into "sexton".turn (due, from_due, from_seq, rank, kind, queue, tenant)
            select moment, moment, "sexton".random_start(), rank, kind, "sexton".queue_of(queue), "sexton".tenant_of(queue)
            from returned where "sexton".tenant_of(queue) <> '' group by kind, returned.queue, rank
        )
        select distinct kind, "sexton".queue_of(queue) as queue, rank from returned
    loop
        perform "sexton".hint(lane.kind, lane.queue, lane.rank, moment);
    end loop;
end $$;
CREATE FUNCTION sexton.review_incidents(the_watch text, forget timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".stamp_incident_ends(the_watch, '', 100000);
    perform "sexton".forget_incidents(the_watch, forget, false, 100000);
    return clock_timestamp();
end $$;
CREATE FUNCTION sexton.revive(seqs bigint[], states sexton.state[], who text, why text, with_parents boolean) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz;
    batch   record;
    spawns  bigint[];
    revived bigint[];
begin
    select array_agg(distinct spawn) filter (where spawn is not null) into spawns
    from (select spawn from "sexton".task where seq = any (seqs) order by seq for no key update) locked;
    perform "sexton".lock_parents(spawns);
    moment := clock_timestamp();
    for batch in
        with ended as materialized (
            select t.kind, t.queue, t.spawn, e.seq, e.step, e.attempt, e.state, e.unknown, greatest(moment, e.at) as at,
                case when e.state = 'canceled' then -- one that failed has started, so its time has come
                    coalesce((select run_at from "sexton".event where seq = t.seq and reason = 'rescheduled' order by step desc limit 1), t.run_at)
                end as earliest
            from "sexton".task t, lateral (select * from "sexton".event where seq = t.seq order by step desc limit 1) e
            where t.seq = any (seqs) and e.state in ('failed', 'canceled') and e.state = any (states)
              and case when t.spawn is null or with_parents then (select true from "sexton".undoing where seq = t.seq) is null
                  else not "sexton".is_undone(t.seq) end
        ), recorded as (
            insert into "sexton".event (seq, at, run_at, step, attempt, failures, was, state, reason, crashes, unknown, actor, note)
            select seq, at, greatest(at, earliest), step + 1, attempt, 0, state, 'pending', 'retried', 0, unknown, who, why from ended
        )
        select kind, queue, state, array_agg(seq) as members, array_agg(spawn) filter (where spawn is not null) as of_spawns
        from ended group by kind, queue, state
    loop
        revived := revived || batch.members;
        perform "sexton".record_moves(batch.members, batch.kind, batch.queue, batch.state, 'pending', 'retried', moment, batch.of_spawns);
    end loop;
    delete from "sexton".step s where seq = any (revived) and redo = (select attempt from "sexton".ready where seq = s.seq);
    return revived;
end $$;
CREATE FUNCTION sexton.round_size(w sexton.want, room integer) RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN LEAST(room, (1 + (10000 / (w).batch_size)));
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
CREATE FUNCTION sexton.same_json(a bytea, b bytea) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((a = b) OR (((a = sexton.via_jsonb(b)) OR (b = sexton.via_jsonb(a))) IS TRUE));
CREATE FUNCTION sexton.same_payload(payload bytea, digest bytea, offered bytea) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN CASE WHEN (payload IS NOT NULL) THEN sexton.same_json(payload, offered) ELSE ((substr(digest, 1, 16) = substr(sha256(offered), 1, 16)) OR (substr(digest, 17) = substr(sha256(offered), 1, 8)) OR ((substr(digest, 1, 16) = substr(sha256(sexton.via_jsonb(offered)), 1, 16)) IS TRUE)) END;
CREATE FUNCTION sexton.send_signal(task_id text, name text, value jsonb DEFAULT 'null'::jsonb, id text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    bytes   bytea := "sexton".checked_json('value', value, 1 << 20);
    verdict text;
begin
    perform "sexton".require_format(2),
        "sexton".require(task_id is not null, 'task_id is null'), "sexton".check_id('task_id', task_id),
        "sexton".require(name is not null, 'name is null'), "sexton".check_name('name', name), "sexton".check_id('id', id);
    verdict := "sexton".store_signal(task_id, id, name, bytes, '', '');
    case verdict
    when 'stored', 'repeat' then
        perform "sexton".announce_to_all();
    when 'unknown' then
        raise 'sexton: no task has the ID "%"', task_id using errcode = 'no_data_found';
    when 'pruned' then
        raise 'sexton: the task "%" ended and was pruned', task_id using errcode = 'no_data_found';
    when 'ended' then
        raise 'sexton: the task "%" has ended', task_id using errcode = 'object_not_in_prerequisite_state';
    when 'conflict' then
        raise 'sexton: the task "%" has a signal with the ID "%" and another name or value', task_id, id using errcode = 'unique_violation';
    when 'full' then
        perform "sexton".require(false, format('the task "%s" has as many signals as a task may have', task_id));
    end case;
    return verdict = 'stored';
end $$;
CREATE FUNCTION sexton.settle(seqs bigint[], tokens bigint[], reasons text[], errors text[], stacks text[], delays bigint[], who text, why text, keep_places boolean[] DEFAULT NULL::boolean[], OUT pending bigint[], OUT failed bigint[], OUT canceled bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment     timestamptz := clock_timestamp();
    cancelling boolean := reasons[1] in ('canceled', 'parent_ended');
    held       "sexton".running[];
    batch      record;
begin
    -- The fence has a statement of its own, so that the next one sees the steps of any record that it waited for.
    with gone as (
        delete from "sexton".running r where seq = any (seqs) and token = tokens[width_bucket(seq, (select seqs[:]))] returning r
    )
    select array_agg(r) into held from gone;
    for batch in
        with ended as materialized (
            select h.*, i, reasons[i]::"sexton".reason as reason, greatest(moment, started_at) as at,
                failures + crashes > 0 and "sexton".made_progress(seq, attempt) as renewed
            from unnest(held) h, width_bucket(seq, (select seqs[:])) i
        ), counted as (
            select *,
                case when renewed then 0 else failures end + (reason in ('error', 'panic', 'timeout', 'permanent'))::integer as all_failures,
                case when renewed then 0 else crashes end + (reason = 'worker_lost')::integer as all_crashes
            from ended
        ), judged as materialized (
            select *, case
                when cancelling then 'canceled'::"sexton".state
                when reason = 'permanent' then 'failed'
                when reason = 'worker_lost' and all_crashes >= (select max_crashes from "sexton".task where seq = c.seq) then 'failed'
                when reason in ('error', 'panic', 'timeout') and all_failures >= (select max_attempts from "sexton".task where seq = c.seq) then 'failed'
                else 'pending'
            end as state
            from counted c
        ), recorded as (
            insert into "sexton".event (seq, at, started_at, run_at, step, attempt, failures, was, state, reason, crashes,
                unknown, worker, error, stack, actor, note)
            select seq, at, started_at,
                case
                    when state <> 'pending' then null
                    when reason = 'waiting' then "sexton".waits_until(seq, attempt)
                    when reason = 'snoozed' and keep_places[i] then due
                    else at + "sexton".micros(coalesce(delays[i], 0))
                end,
                step, attempt, all_failures, 'running', state, reason, all_crashes,
                unknown or cancelling or reason in ('worker_lost', 'interrupted', 'timeout'),
                worker, errors[i], stacks[i], who, why
            from judged
        )
        select kind, queue, state, reason, retention, key_limit, on_failed, array_agg(seq) as members,
            array_agg(token) filter (where cancelling) as tokens, max(started_at - due) as lag, count(waiting) as waited,
            array_agg(key) filter (where key is not null) as keys, array_agg(spawn) filter (where spawn is not null) as spawns,
            array_agg(counted_tenant) filter (where counted_tenant is not null) as tenants
        from judged group by state, kind, queue, reason, retention, key_limit, on_failed order by state
    loop
        case batch.state
            when 'pending' then pending := pending || batch.members;
            when 'failed' then failed := failed || batch.members;
            else canceled := canceled || batch.members;
        end case;
        perform "sexton".record_moves(batch.members, batch.kind, batch.queue, 'running', batch.state, batch.reason, moment, batch.spawns,
            retention => batch.retention, keys => batch.keys, key_limit => batch.key_limit, waited => batch.waited, lag => batch.lag,
            tokens => batch.tokens, follow_up => batch.on_failed, tenants => batch.tenants);
    end loop;
    if not cancelling and cardinality(held) is distinct from cardinality(seqs) then
        perform "sexton".attempts_returned(seqs, tokens);
    end if;
end $$;
CREATE FUNCTION sexton.signal(word text) RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
    return "sexton".hint_word(word);
end $$;
CREATE FUNCTION sexton.spawn_children(the_seq bigint, the_token bigint, the_name text, tasks sexton.new_tasks) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    moment      timestamptz := clock_timestamp();
    the_attempt integer;
    the_number  bigint;
    taken       integer[];
begin
    select attempt into the_attempt from "sexton".running where seq = the_seq and token = the_token for key share;
    if not found then
        return false;
    end if;
    insert into "sexton".step (seq, number, started_at, ended_at, attempt, tries, name, type, state)
    values (the_seq, nextval('"sexton".step_number'), moment, moment, the_attempt, 0, the_name, 'spawn', 'done')
    on conflict do nothing returning number into the_number;
    if found then
        taken := "sexton".add_spawn(the_seq, the_number, tasks, false);
        if taken is not null then
            raise 'the ID "%" is taken', tasks.ids[abs(taken[1])] using errcode = 'SX004';
        end if;
    end if;
    return true;
end $$;
CREATE FUNCTION sexton.stamp_incident_ends(the_watch text, after text, most integer) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    keys   text[];
    notes  tid[];
    locked tid[];
begin
    select array_agg(key order by key),
        array_agg(ctid) filter (where not keep or (select true from "sexton".incident where watch = the_watch and key = r.key) is null)
    into keys, notes
    from (select ctid, key, keep from "sexton".incident_to_review where watch = the_watch and key > after order by key limit most) r;
    if keys is null then
        return null;
    end if;
    locked := "sexton".lock_incidents(the_watch, keys);
    delete from "sexton".incident_to_review where ctid = any (notes);
    update "sexton".incident i set ended_at = clock_timestamp(), status = (ended).status, history = (ended).history
    from (select ctid, "sexton".after_its_task(c) as ended from "sexton".incident c where ctid = any (locked) and ended_at is null offset 0) e
    where i.ctid = e.ctid and (ended).key is not null;
    return case when cardinality(keys) = most then keys[most] end;
end $$;
CREATE FUNCTION sexton.start_tasks(w sexton.want, INOUT c sexton.lane_claim, picked tid[], debounced boolean, bytes bigint, seqs bigint[] DEFAULT NULL::bigint[], earlier bigint[] DEFAULT NULL::bigint[]) RETURNS sexton.lane_claim
    LANGUAGE plpgsql
    AS $$
declare
    gathered     "sexton".batch[];
    starting     tid[];
    blocked_keys text[];
    blocked_from bigint[];
    member_seqs  bigint[];
    numbers      bigint[]; -- beside member_seqs
    batches      bigint[];
begin
    if debounced then
        perform "sexton".supersede(w.kind, picked);
    end if;
    if w.batch_size is not null then
        gathered := "sexton".gather_batches(w, picked, c.moment);
        picked := array(select row_ids[1] from unnest(gathered));
    end if;
    if w.key_limit is not null then
        select * into picked, blocked_keys, blocked_from from "sexton".check_keys(w, picked);
    end if;
    starting := picked;
    if w.batch_size is not null then
        select * into picked, starting, member_seqs, numbers, bytes from "sexton".fit_batches(gathered, picked, c.bytes);
    end if;
    if seqs is null or debounced or w.key_limit is not null or w.batch_size is not null then
        select array_agg(seq), array_agg(batch) filter (where batch is not null), array_agg(seq) filter (where step > 1)
        into seqs, batches, earlier
        from (
            select seq, step, batch from "sexton".ready, lateral (select numbers[width_bucket(seq, member_seqs)]) b(batch)
            where ctid = any (starting) order by batch, case when batch is null then least(due, c.moment) end, seq) r;
    end if;
    if seqs is not null then
        if debounced then
            perform "sexton".record_debounced(starting, c.moment);
        end if;
        if w.tenant_pace is not null then
            perform "sexton".take_tenant_tokens(w, picked, c.moment);
        end if;
        with gone as (
            delete from "sexton".ready where ctid = any (starting)
            returning seq, due, retention, step, attempt, failures, crashes, unknown, queue, key, spawn, waiting
        )
        insert into "sexton".running (seq, token, number, due, started_at, retention, step, attempt, failures, crashes,
            unknown, counted, on_failed, key_limit, worker, kind, queue, key, spawn, waiting, batch, counted_tenant)
        select seq, c.token, c.number, least(due, c.moment), c.moment, retention, step, coalesce(attempt, 0) + 1, coalesce(failures, 0),
            coalesce(crashes, 0), coalesce(unknown, false), w.global_limit is not null, w.on_failed, w.key_limit, c.worker, w.kind, w.queue, key,
            spawn, waiting, case when numbers is not null then numbers[width_bucket(seq, member_seqs)] end,
            case when w.tenant_limit is not null then nullif("sexton".tenant_of(gone.queue), '') end
        from gone;
        c.seqs := c.seqs || seqs;
        c.batches := c.batches || batches;
        c.earlier := c.earlier || earlier;
        c.room := c.room - least(cardinality(seqs), cardinality(picked));
        c.bytes := c.bytes - bytes;
    end if;
    -- After one park that reached its bound, this claim passes over blocked keys, and leaves them to the next.
    if blocked_keys is not null and (cardinality(c.crowded) > 0 or not "sexton".park(w.kind, blocked_keys, blocked_from, c.moment)) then
        c.crowded := c.crowded || blocked_keys;
    end if;
end $$;
CREATE FUNCTION sexton.step_incident(the_watch text, the_key text, the_seq bigint, the_token bigint, step text, message text) RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
    return (select verdict from "sexton".step_incidents(array[the_watch], array[the_key], array[the_seq], array[the_token], array[step], array[message]));
end $$;
CREATE FUNCTION sexton.step_incidents(watches text[], keys text[], seqs bigint[], tokens bigint[], steps text[], errors text[]) RETURNS TABLE(verdict text, incident sexton.incident)
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    -- The ID of each request's task, or null if its hold is gone. The lock keeps the hold until the commit.
    ids text[] := array(
        select (select (select id from "sexton".task where seq = r.seq) from "sexton".running r where seq = seqs[i] and token = tokens[i] for key share)
        from generate_subscripts(seqs, 1) i);
    leads_to text; -- the new status, or null if that stays
    event    text;
    spent    integer;
    message  text;
begin
    for p in 1 .. cardinality(seqs) loop
        leads_to := case steps[p] when 'begin' then 'open' when 'call' then 'open' when 'resolve' then 'resolved' when 'abandon' then 'abandoned' end;
        event := case steps[p] when 'begin' then null when 'call' then 'called' else coalesce(leads_to, steps[p]) end;
        spent := (steps[p] = 'call')::integer;
        message := case when steps[p] in ('abandon', 'decide_failed', 'call_failed') then left(errors[p], 1000) end;
        verdict := 'ok';
        update "sexton".incident i set ended_at = null, status = coalesce(leads_to, status), calls = calls + spent,
            abandoned_at = case leads_to when 'abandoned' then moment end, cause = case leads_to when 'abandoned' then message end,
            history = case when event is null then history else "sexton".add_incident_event(history, event, moment, task_id, calls + spent, message) end
        where watch = watches[p] and key = keys[p] and task_id = ids[p] and status <> 'abandoned' and calls + spent <= budget
        returning i.* into incident;
        if not found then -- an abandoned incident ignores all steps
            update "sexton".incident i set ended_at = null where watch = watches[p] and key = keys[p] and task_id = ids[p] and status = 'abandoned'
            returning i.* into incident;
            if not found then
                verdict := case when ids[p] is null or exists (select from "sexton".incident where watch = watches[p] and key = keys[p] and task_id = ids[p])
                    then 'lost' else 'unknown' end;
            end if;
        elsif leads_to = 'abandoned' then
            insert into "sexton".alert (type, task_id, watch, key, error) values ('incident_abandoned', ids[p], watches[p], keys[p], message);
            insert into "sexton".tally (n, kind, queue, was, state, reason) values (1, watches[p], '', '', '', 'abandoned');
        end if;
        return next;
    end loop;
end $$;
CREATE FUNCTION sexton.store_signal(task_id text, signal_id text, the_name text, the_value bytea, who text, why text, at_once boolean DEFAULT false) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    most      constant integer := 10000; -- store.MaxSignals
    the_seq   bigint;
    the_place integer;
    verdict   text;
begin
    -- The lock keeps the task from being removed, which would leave the signal behind.
    select seq into the_seq from "sexton".task where id = task_id for key share;
    if the_seq is null then
        return case when found then 'pruned' else 'unknown' end;
    end if;
    -- Under SERIALIZABLE this read would conflict with signals to other tasks, so such a signal is not counted.
    if current_setting('transaction_isolation') <> 'serializable' then
        the_place := 1 + coalesce((select place from "sexton".task_signal where seq = the_seq and place is not null order by number desc limit 1), 0);
    end if;
    verdict := case when not "sexton".is_open(the_seq) then 'ended' when the_place > most then 'full' end;
    if verdict is null then
        insert into "sexton".task_signal (seq, at, place, id, name, value, actor)
        values (the_seq, clock_timestamp(), the_place, signal_id, the_name, the_value, nullif(who, ''))
        on conflict (seq, id) where id is not null do nothing;
        if found then
            if who <> '' then
                perform "sexton".record_operation('signal', 'task', array[task_id], the_name, who, why);
            end if;
            if at_once then
                if "sexton".wake(array[the_seq]) is not null then
                    return 'stored';
                end if;
            end if;
            perform "sexton".note_tasks(array[the_seq]);
            return 'stored';
        end if;
    end if;
    return coalesce((
        select case when name = the_name and "sexton".same_json(value, the_value) then 'repeat' else 'conflict' end
        from "sexton".task_signal where seq = the_seq and id = signal_id), verdict);
end $$;
CREATE FUNCTION sexton.succeed(seqs bigint[], tokens bigint[], results bytea[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz := clock_timestamp();
    batch   record;
    done    bigint[];
    ignored text;
begin
    for batch in
        with gone as (
            delete from "sexton".running
            where seq = any (seqs) and token = tokens[width_bucket(seq, (select seqs[:]))]
            returning seq, due, started_at, retention, step, attempt, failures, crashes, unknown, key_limit, worker, kind, queue, key, spawn, waiting,
                counted_tenant, failures + crashes > 0 and "sexton".made_progress(seq, attempt) as renewed
        ), recorded as (
            insert into "sexton".event (seq, at, started_at, step, attempt, failures, was, state, reason, crashes, unknown, worker, result)
            select seq, greatest(moment, started_at), started_at, step, attempt, case when renewed then 0 else failures end,
                'running', 'done', 'succeeded', case when renewed then 0 else crashes end, unknown,
                worker, case when results is not null then results[width_bucket(seq, seqs)] end
            from gone
        )
        select kind, queue, retention, key_limit, array_agg(seq) as members, max(started_at - due) as lag, count(waiting) as waited,
            array_agg(key) filter (where key is not null) as keys, array_agg(spawn) filter (where spawn is not null) as spawns,
            array_agg(counted_tenant) filter (where counted_tenant is not null) as tenants
        from gone group by kind, queue, retention, key_limit
    loop
        done := done || batch.members;
        ignored := "sexton".record_moves(batch.members, batch.kind, batch.queue, 'running', 'done', 'succeeded', moment, batch.spawns,
            retention => batch.retention, keys => batch.keys, key_limit => batch.key_limit, waited => batch.waited, lag => batch.lag,
            tenants => batch.tenants);
    end loop;
    if cardinality(done) is distinct from cardinality(seqs) then
        perform "sexton".attempts_returned(seqs, tokens);
    end if;
    return done;
end $$;
CREATE FUNCTION sexton.supersede(the_kind text, picked tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    replaced bigint[] := array(
        select old.seq
        from (
            select key, greatest(
                (select max(seq + 0) from "sexton".ready where kind = the_kind and key = k.key and debounce), -- + 0 keeps it off the primary key
                (select max(seq) from "sexton".debounce_start where digest = "sexton".debounce_digest(the_kind, k.key))) as latest
            from (select distinct key from "sexton".ready where ctid = any (picked) and debounce) k offset 0) k,
        lateral (select seq from "sexton".ready where kind = the_kind and key = k.key and debounce and seq + 0 < k.latest for update skip locked) old);
begin
    if replaced <> '{}' then
        perform "sexton".withdraw(replaced, 'superseded', null, null);
    end if;
end $$;
CREATE FUNCTION sexton.take_back(the_worker text, the_token bigint, cause text, message text, most integer) RETURNS TABLE(seq bigint, attempt integer, state text)
    LANGUAGE plpgsql
    AS $$
declare
    seqs     bigint[];
    tokens   bigint[];
    attempts integer[];
    ends     record;
begin
    select array_agg(r.seq order by r.seq), array_agg(r.token order by r.seq), array_agg(r.attempt order by r.seq) into seqs, tokens, attempts
    from (select h.seq, h.token, h.attempt from "sexton".running h where h.worker = the_worker and h.token = coalesce(the_token, h.token)
          order by h.seq limit most for update skip locked) r;
    if seqs is not null then
        ends := "sexton".settle(seqs, tokens, array_fill(cause, array[cardinality(seqs)]),
            array_fill(message, array[cardinality(seqs)]), null, null, null, null);
        return query
        select s, attempts[width_bucket(s, seqs)], led_to
        from (select unnest(ends.pending), 'pending' union all select unnest(ends.failed), 'failed') e(s, led_to);
    end if;
end $$;
CREATE FUNCTION sexton.take_gate(kind text) RETURNS boolean
    LANGUAGE sql
    RETURN pg_try_advisory_xact_lock(sexton.lock_key('gate'::text, kind));
CREATE FUNCTION sexton.take_tenant_tokens(w sexton.want, row_ids tid[], moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into "sexton".tenant_bucket as b (full_at, taken_at, pace, kind, tenant)
    select moment + "sexton".micros(count(*) * w.tenant_pace), moment, w.tenant_pace, w.kind, "sexton".tenant_of(queue)
    from "sexton".ready where ctid = any (row_ids) and queue <> w.queue group by queue
    on conflict (tenant, kind) do update set taken_at = moment, pace = w.tenant_pace,
        full_at = greatest(moment, "sexton".bucket_full_at(b.full_at, b.taken_at, b.pace, w.tenant_pace, w.tenant_burst))
            + "sexton".micros((extract(epoch from excluded.full_at - moment) * 1000000)::bigint);
end $$;
CREATE FUNCTION sexton.take_tokens(w sexton.want, tokens integer, moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    is_full timestamptz;
begin
    delete from "sexton".bucket where ctid = (select ctid from "sexton".bucket where kind = w.kind order by taken_at desc limit 1)
    returning "sexton".bucket_full_at(full_at, taken_at, pace, w.pace, w.burst) into is_full;
    insert into "sexton".bucket (kind, full_at, taken_at, pace) values (w.kind, greatest(is_full, moment) + "sexton".micros(tokens * w.pace), moment, w.pace);
end $$;
CREATE FUNCTION sexton.task_bytes(the_seq bigint) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce((select octet_length(payload) + coalesce(pg_column_size(meta), 0) from "sexton".task where seq = the_seq), 0)
        + coalesce((select octet_length(checkpoint) from "sexton".progress where seq = the_seq), 0);
end $$;
CREATE FUNCTION sexton.task_deleted() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    return case when "sexton".delete_from_view(old.id) then old end;
end $$;
CREATE FUNCTION sexton.tenant_allowance(w sexton.want, the_tenant text, moment timestamp with time zone, OUT allowed integer, OUT held text, OUT until timestamp with time zone) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
declare
    is_full timestamptz;
begin
    if w.tenant_limit is not null then
        allowed := greatest(0, w.tenant_limit - (
            select count(*) filter (where batch is null) + count(distinct batch) from "sexton".running
            where kind = w.kind and counted_tenant = the_tenant and number >= w.counted_from));
        if allowed = 0 then
            held := 'limit';
            until := 'infinity';
            return;
        end if;
    end if;
    if w.tenant_pace is not null then
        is_full := (select "sexton".bucket_full_at(full_at, taken_at, pace, w.tenant_pace, w.tenant_burst)
                    from "sexton".tenant_bucket where tenant = the_tenant and kind = w.kind);
        allowed := least(allowed, "sexton".bucket_tokens(is_full, w.tenant_pace, w.tenant_burst, moment));
        if allowed = 0 then
            held := 'rate';
            until := is_full - "sexton".micros((w.tenant_burst - 1) * w.tenant_pace);
        end if;
    end if;
end $$;
CREATE FUNCTION sexton.tenant_of(line text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN split_part(line, '	'::text, 2);
CREATE FUNCTION sexton.unix_micros(t timestamp with time zone) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN ((EXTRACT(epoch FROM t) * (1000000)::numeric))::bigint;
CREATE FUNCTION sexton.unmarked_descendants(seqs bigint[], mark text) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    descendants bigint[];
begin
    while cardinality(seqs) > 0 loop
        seqs := array(
            select t.seq from unnest(seqs) origin, lateral (
                select seq, lineage from "sexton".task where id > format('sexton:failed:%s:', origin) and id < format('sexton:failed:%s;', origin)
                union all
                select c.seq, c.lineage from "sexton".spawn s, lateral (
                    select seq, lineage from "sexton".task where seq between s.first_seq and s.last_seq and spawn = s.number offset 0) c
                where s.parent = origin) t
            where t.seq is not null and (mark = any (t.lineage)) is not true);
        descendants := descendants || seqs;
    end loop;
    return descendants;
end $$;
CREATE FUNCTION sexton.unpack_tasks(tasks sexton.new_tasks) RETURNS sexton.new_task[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    return array(
        select row(t.id, s.kind, s.queue, t.payload, s.retention, s.keep_id, t.key, t.tenant, t.parent, s.priority, t.meta::jsonb,
            t.run_at, t.delay, s.debounce, s.max_attempts, s.max_crashes)::"sexton".new_task
        from unnest(tasks.ids, tasks.payloads, tasks.keys, tasks.tenants, tasks.parents, tasks.metas, tasks.run_ats, tasks.delays, tasks.shapes)
            with ordinality t(id, payload, key, tenant, parent, meta, run_at, delay, shape, position),
        lateral (select tasks.kinds[shape], tasks.queues[shape], tasks.priorities[shape], tasks.debounces[shape],
            tasks.attempt_budgets[shape], tasks.crash_budgets[shape], tasks.retentions[shape], tasks.keep_ids[shape]
        ) s(kind, queue, priority, debounce, max_attempts, max_crashes, retention, keep_id)
        order by t.position);
end $$;
CREATE FUNCTION sexton.unpark(kinds text[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    return "sexton".unpark_freed(kinds, '-infinity');
end $$;
CREATE FUNCTION sexton.unpark_all() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform "sexton".unpark_freed(array(
        with recursive kinds(kind) as (
            select min(kind) from "sexton".freed
            union all
            select (select min(f.kind) from "sexton".freed f where f.kind > k.kind) from kinds k where k.kind is not null
        )
        select kind from kinds where kind is not null), '-infinity');
end $$;
CREATE FUNCTION sexton.unpark_freed(kinds text[], since timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    the_kind text;
    notes    "sexton".freed[];
    tenants  text[];
    all_open boolean := true;
begin
    foreach the_kind in array array(
        select k from unnest(kinds) k where (select true from "sexton".freed where kind = k and at >= since order by at desc limit 1))
    loop
        if not "sexton".take_gate(the_kind) then
            all_open := false;
            continue;
        end if;
        with gone as (delete from "sexton".freed f where kind = the_kind and at >= since returning f as note, tenant)
        select array_agg(note) filter (where tenant is null), array_agg(tenant) filter (where tenant is not null) into notes, tenants from gone;
        if notes is not null then
            perform "sexton".unpark_keys(the_kind, notes);
        end if;
        if tenants is not null then
            perform "sexton".release_turns(array(
                select t.ctid from (select distinct unnest(tenants)) f(tenant), lateral (
                    select ctid from "sexton".turn where kind = the_kind and tenant between f.tenant and f.tenant and due = 'infinity'
                    order by tenant for update skip locked) t));
        end if;
    end loop;
    return all_open;
end $$;
CREATE TABLE sexton.freed (
    key_limit integer,
    kind text NOT NULL COLLATE pg_catalog."C",
    keys text[] NOT NULL COLLATE pg_catalog."C",
    tenant text COLLATE pg_catalog."C",
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    below_line text COLLATE pg_catalog."C",
    lines integer,
    start_over boolean
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);
ALTER TABLE ONLY sexton.freed ALTER COLUMN keys SET STORAGE EXTERNAL;
ALTER TABLE ONLY sexton.freed REPLICA IDENTITY FULL;
CREATE FUNCTION sexton.unpark_keys(the_kind text, notes sexton.freed[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    few_lines constant integer := 8;
    offered   tid[];
    locked    tid[];
    restarts  "sexton".freed[];
begin
    with recursive noted as (
        select key collate "C", count(*) filter (where below_line is null) as freed, max(below_line) as below_line,
            coalesce(max(coalesce(key_limit, 1000)) filter (where below_line is null and key_limit is distinct from 0), max(key_limit)) as key_limit,
            coalesce(bool_and(key_limit is not distinct from 1) filter (where below_line is null), false) as in_order,
            min(coalesce(lines, few_lines)) as lines, max(below_line) is not null and bool_or(coalesce(start_over, true)) as start_over
        from unnest(notes) f, unnest(f.keys) key group by 1
    ), open_keys as materialized (
        select k.*, last_line, used, greatest(freed, greatest(key_limit, 1) - used) as room
        from noted k,
            lateral (select queue as last_line from "sexton".ready where kind = the_kind and key = k.key and due is null order by queue desc limit 1) q,
            lateral (select count(*) filter (where batch is null) + count(distinct batch) as used from "sexton".running
                     where kind = the_kind and key = k.key and last_line is not null) r
        where not in_order
    ), offers(key, room, lines_left, line, rank, room_left, row_ids) as (
        select key, room, lines, coalesce(below_line, last_line || e'\x01'), 0::smallint, 0::bigint, '{}'::tid[] -- just above the first line to offer
        from open_keys where room > 0
        union all
        select l.key, l.room, l.lines_left - (p.queue <> l.line)::integer, p.queue, p.rank,
            p.room - case when p.rank & 3 = 2 then 0 else cardinality(o.row_ids) end, o.row_ids
        from offers l, lateral (
            select queue, rank, case when queue = l.line then l.room_left else l.room end as room from "sexton".ready
            where kind = the_kind and key = l.key and due is null
              and (queue, rank) < (l.line, case when l.room_left > 0 then l.rank else (-32768)::smallint end)
            order by queue desc, rank desc limit 1) p,
        lateral (select array(
            select ctid from "sexton".ready
            where kind = the_kind and key = l.key and queue = p.queue and rank between p.rank and p.rank and due is null
            order by rank, seq limit p.room) as row_ids offset 0) o
        where p.queue = l.line or l.lines_left > 0
    ), stopped as materialized ( -- where each key's offers go on, or null if they have passed its last line
        select key, max(key_limit) as key_limit, max(lines) as lines, bool_or(start_over) as start_over,
            case when max(room) <= 0 or min(lines_left) = 0 then min(line) end as below_line, max(room) > 0 as has_room
        from (select key, room, key_limit, lines, start_over, below_line as line, null::integer as lines_left from open_keys
              union all
              select key, room, null, null, null, line, lines_left from offers) o
        group by key
    ), continued as (
        insert into "sexton".freed (key_limit, kind, keys, below_line, lines, start_over)
        select key_limit, the_kind, array[key], below_line, least(lines << has_room::integer, 4096), start_over from stopped where below_line is not null
    )
    select array(
            select p.ctid from (select key, freed from noted where in_order union all select key, 1 from open_keys where used = 0) k, lateral (
                select ctid from "sexton".ready where kind = the_kind and key = k.key and parked >= true order by parked, seq limit k.freed) p
            union
            select unnest(row_ids) from offers),
        array(select row(key_limit, the_kind, array[key], null, null, null, null, null)::"sexton".freed from stopped where below_line is null and start_over)
    into offered, restarts;
    if offered = '{}' and restarts = '{}' then
        return;
    end if;
    -- A host's transaction may be canceling one of them, and stay open for long. The notes then stay for another try.
    locked := array(select ctid from "sexton".ready where ctid = any (offered) for update skip locked);
    if cardinality(locked) < cardinality(offered) then
        insert into "sexton".freed (key_limit, kind, keys)
        select distinct f.key_limit, the_kind, array[key] from unnest(notes) f, unnest(f.keys) key
        where key not in (select r.key from "sexton".ready r where r.ctid = any (locked))
           or key in (select r.key from "sexton".ready r where r.ctid = any (offered) and r.ctid <> all (locked));
    end if;
    perform "sexton".return_to_lanes(locked);
    if restarts <> '{}' then
        perform "sexton".unpark_keys(the_kind, restarts);
    end if;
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
    if exists (select from "sexton".running where worker = the_worker and token = the_token) then
        return false;
    end if;
    perform "sexton".attempts_abandoned(the_worker, int8range(the_token, the_token, '[]'), null, null);
    return true;
end $$;
CREATE FUNCTION sexton.waits_until(the_seq bigint, the_attempt integer) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select coalesce(min(until), "sexton".never()) from "sexton".step where seq = the_seq and attempt = the_attempt and state = 'waiting');
end $$;
CREATE FUNCTION sexton.wake(seqs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    moment   timestamptz := clock_timestamp();
    wakeable bigint[];
    locked   bigint[];
begin
    wakeable := array(
        select r.seq from "sexton".ready r
        where r.seq = any (seqs) and r.waiting and coalesce(r.due, moment) > moment -- written so that it cannot pick the lane index
          and (select true from "sexton".step s
               where s.seq = r.seq and s.attempt = r.attempt and case
                   when s.state <> 'waiting' then false
                   when s.type = 'join' then "sexton".join_result(s.seq, s.subject) is not null
                   when s.type = 'await' then (select true from "sexton".task_signal where seq = s.seq and name = s.subject and taken_by is null limit 1)
               end limit 1));
    if cardinality(wakeable) = 0 then
        return null;
    end if;
    -- A host's open transaction may be canceling one, and may yet roll back. Its note is put back for the next poll.
    locked := array(select seq from "sexton".ready where seq = any (wakeable) and waiting for update skip locked);
    if cardinality(locked) < cardinality(wakeable) then
        insert into "sexton".task_note (seq) select unnest(wakeable) except select unnest(locked);
    end if;
    return "sexton".withdraw(locked, 'woken', null, null, moment);
end $$;
CREATE FUNCTION sexton.with_children(seqs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(select distinct parent from "sexton".spawn where parent = any (seqs) and not is_undo);
end $$;
CREATE FUNCTION sexton.withdraw(seqs bigint[], cause sexton.reason, who text, why text, back_at timestamp with time zone DEFAULT NULL::timestamp with time zone) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    moment    timestamptz := clock_timestamp();
    leads_to  "sexton".state := case when back_at is null then 'canceled' else 'pending' end;
    batch     record;
    withdrawn bigint[];
begin
    for batch in
        with gone as (
            delete from "sexton".ready r where seq = any (seqs)
            returning *, greatest(moment, (select at from "sexton".event where seq = r.seq and step = r.step - 1)) as at
        ), recorded as (
            insert into "sexton".event (seq, at, run_at, step, attempt, failures, was, state, reason, crashes, unknown, actor, note)
            select seq, at, case when back_at is not null then greatest(at, back_at) end, step, coalesce(attempt, 0), coalesce(failures, 0),
                'pending', leads_to, cause, coalesce(crashes, 0), coalesce(unknown, false), who, why
            from gone
        )
        select kind, "sexton".queue_of(queue) as queue, retention, array_agg(seq) as members, count(waiting) as waited,
            array_agg(key) filter (where key is not null and not parked and cause <> 'woken') as keys,
            array_agg(spawn) filter (where spawn is not null) as spawns
        from gone group by 1, 2, 3
    loop
        withdrawn := withdrawn || batch.members;
        perform "sexton".record_moves(batch.members, batch.kind, batch.queue, 'pending', leads_to, cause, moment, batch.spawns,
            retention => batch.retention, keys => batch.keys, key_limit => 0, waited => batch.waited);
    end loop;
    return withdrawn;
end $$;
CREATE FUNCTION sexton.worker_ended() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
declare
    left_behind constant jsonb := (
        select jsonb_agg(jsonb_build_object('Kind', kind, 'Queue', queue, 'Running', n, 'Batches', batches) order by kind, queue)
        from (select kind, queue, count(*) as n, count(distinct batch) as batches
              from "sexton".running where worker = new.id group by kind, queue) loads);
begin
    -- Leaving moves seen_at back to end the lease, and recovery does not touch it.
    if left_behind is not null or new.seen_at = old.seen_at and old.doubted_at is not null then
        insert into "sexton".lost_worker (id, lease, started_at, seen_at, kinds, terms, load)
        values (new.id, new.lease, new.started_at, new.seen_at, new.kinds, new.terms, left_behind) on conflict do nothing;
        delete from "sexton".lost_worker where id = any (array(
            select id from "sexton".lost_worker where id = any (array(select id from "sexton".lost_worker order by seen_at desc, id offset 100))
            for update skip locked));
    end if;
    return null;
end $$;
CREATE FUNCTION sexton.worker_removed() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    if exists (select from "sexton".running where worker = old.id) then
        raise 'worker % still has running tasks', old.id using errcode = 'foreign_key_violation';
    end if;
    perform "sexton".attempts_abandoned(old.id, int8range(null, null), null, null);
    return old;
end $$;
CREATE FUNCTION sexton.write_steps(seqs bigint[], attempts integer[], names text[], types text[], states text[], results bytea[], errors text[], durations bigint[], subjects text[], undos text[], undo_payloads bytea[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz := clock_timestamp();
    written integer;
begin
    insert into "sexton".step as s (seq, number, started_at, ended_at, until, attempt, tries, name, type, state, subject, result, error, undo, undo_payload)
    select seqs[i], nextval('"sexton".step_number'),
        case when types[i] = 'work' then moment - "sexton".micros(durations[i]) else moment end,
        case when states[i] not in ('started', 'waiting') then moment end,
        case when types[i] in ('sleep', 'await') then moment + "sexton".micros(durations[i]) end,
        attempts[i], (states[i] = 'started')::integer, names[i], types[i], states[i], subjects[i], results[i], errors[i],
        undos[i]::jsonb, undo_payloads[i]
    from (select generate_series(1, cardinality(seqs)) as i) positions
    where names[i] is not null and attempts[i] is not null
    on conflict (seq, name) do update set
        started_at = case when s.type = 'work' then excluded.started_at else s.started_at end,
        tries = s.tries + case when s.state = 'started' and s.attempt = excluded.attempt then 0 else excluded.tries end,
        ended_at = excluded.ended_at, attempt = excluded.attempt, state = excluded.state, result = excluded.result, error = excluded.error,
        undo = coalesce(excluded.undo, s.undo), undo_payload = coalesce(excluded.undo_payload, s.undo_payload)
    where s.type = excluded.type and s.state in ('started', 'erred', 'waiting');
    get diagnostics written = row_count;
    return written;
end $$;
CREATE TABLE sexton.alert (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    type text NOT NULL,
    kind text,
    task_id text,
    watch text,
    key text,
    error text,
    lineage text[] COLLATE pg_catalog."C"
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
    full_at timestamp with time zone NOT NULL,
    taken_at timestamp with time zone DEFAULT now() NOT NULL,
    pace bigint
)
WITH (fillfactor='50');
CREATE TABLE sexton.child_note (
    spawn bigint NOT NULL,
    n integer NOT NULL,
    state sexton.state NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);
ALTER TABLE ONLY sexton.child_note REPLICA IDENTITY FULL;
CREATE SEQUENCE sexton.claim_number
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE sexton.cursor (
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    state bytea,
    expires_at timestamp with time zone
)
WITH (fillfactor='50');
CREATE TABLE sexton.debounce_start (
    seq bigint NOT NULL,
    check_at timestamp with time zone NOT NULL,
    digest bytea NOT NULL
);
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
    key text COLLATE pg_catalog."C",
    number bigint DEFAULT '9223372036854775807'::bigint NOT NULL,
    batch bigint,
    counted_tenant text COLLATE pg_catalog."C",
    spawn bigint,
    waiting boolean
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
CREATE TABLE sexton.incident_to_review (
    keep boolean DEFAULT false NOT NULL,
    watch text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);
ALTER TABLE ONLY sexton.incident_to_review REPLICA IDENTITY FULL;
CREATE VIEW sexton.incident_watch AS
 WITH RECURSIVE watches(watch) AS (
        ( SELECT incident.watch
           FROM sexton.incident
          WHERE (incident.watch >= ''::text)
          ORDER BY incident.watch
         LIMIT 1)
        UNION ALL
         SELECT ( SELECT incident.watch
                   FROM sexton.incident
                  WHERE (incident.watch > w.watch)
                  ORDER BY incident.watch
                 LIMIT 1) AS watch
           FROM watches w
          WHERE (w.watch IS NOT NULL)
        )
 SELECT watches.watch
   FROM watches
  WHERE (watches.watch IS NOT NULL);
CREATE TABLE sexton.lease (
    name text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL,
    token bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE sexton.lost_worker (
    id text NOT NULL COLLATE pg_catalog."C",
    lease bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    kinds text[] NOT NULL,
    terms jsonb NOT NULL,
    load jsonb
);
CREATE TABLE sexton.migration (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE sexton.operation (
    seq bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    action text NOT NULL,
    scope text NOT NULL,
    names text[] NOT NULL COLLATE pg_catalog."C",
    detail text,
    actor text,
    note text
);
ALTER TABLE sexton.operation ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sexton.operation_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sexton.past_incident (
    seq bigint NOT NULL,
    over_at timestamp with time zone NOT NULL,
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
    abandoned_at timestamp with time zone,
    recovered_at timestamp with time zone,
    recurrences integer NOT NULL,
    cause text,
    history sexton.incident_event[]
);
ALTER TABLE sexton.past_incident ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sexton.past_incident_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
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
    bytes integer,
    due_since timestamp with time zone,
    spawn bigint,
    waiting boolean,
    CONSTRAINT due_or_parked CHECK ((parked = (due IS NULL)))
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);
CREATE TABLE sexton.schedule (
    version bigint NOT NULL,
    due timestamp with time zone,
    name text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    tenant text COLLATE pg_catalog."C",
    definition bytea,
    state bytea
)
WITH (autovacuum_vacuum_scale_factor='0.05');
CREATE SEQUENCE sexton.schedule_version
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE sexton.spawn (
    number bigint NOT NULL,
    parent bigint NOT NULL,
    first_seq bigint NOT NULL,
    last_seq bigint NOT NULL,
    size integer NOT NULL,
    done integer DEFAULT 0 NOT NULL,
    failed integer DEFAULT 0 NOT NULL,
    canceled integer DEFAULT 0 NOT NULL,
    is_undo boolean NOT NULL
)
WITH (fillfactor='90');
CREATE VIEW sexton.spawn_state AS
 SELECT s.number,
    s.parent,
    s.first_seq,
    s.last_seq,
    s.size,
    s.is_undo,
    (s.done + n.done) AS done,
    (s.failed + n.failed) AS failed,
    (s.canceled + n.canceled) AS canceled
   FROM sexton.spawn s,
    LATERAL ( SELECT (COALESCE(sum(child_note.n) FILTER (WHERE (child_note.state = 'done'::sexton.state)), (0)::bigint))::integer AS done,
            (COALESCE(sum(child_note.n) FILTER (WHERE (child_note.state = 'failed'::sexton.state)), (0)::bigint))::integer AS failed,
            (COALESCE(sum(child_note.n) FILTER (WHERE (child_note.state = 'canceled'::sexton.state)), (0)::bigint))::integer AS canceled
           FROM sexton.child_note
          WHERE (child_note.spawn = s.number)) n;
CREATE TABLE sexton.step (
    seq bigint NOT NULL,
    number bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    until timestamp with time zone,
    attempt integer NOT NULL,
    tries integer NOT NULL,
    redo integer,
    name text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    state text NOT NULL,
    subject text COLLATE pg_catalog."C",
    result bytea,
    error text,
    joined integer[],
    undo jsonb,
    undo_payload bytea
);
CREATE SEQUENCE sexton.step_number
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE VIEW sexton.step_state AS
 SELECT s.seq,
    s.name,
    s.number,
    s.type,
    s.state,
    s.result,
    s.error,
    s.attempt,
    s.tries,
    s.started_at,
    s.ended_at,
    s.until,
    s.subject,
    s.joined,
        CASE
            WHEN (s.type = 'spawn'::text) THEN ( SELECT spawn.size
               FROM sexton.spawn
              WHERE (spawn.number = s.number))
            ELSE NULL::integer
        END AS spawned,
        CASE
            WHEN (s.type = 'spawn'::text) THEN ( SELECT ARRAY[spawn_state.done, spawn_state.failed, spawn_state.canceled] AS "array"
               FROM sexton.spawn_state
              WHERE (spawn_state.number = s.number))
            ELSE NULL::integer[]
        END AS children,
    (s.undo ->> 'kind'::text) AS undo_kind,
        CASE
            WHEN (s.undo IS NOT NULL) THEN ( SELECT (s.undo ->> 'id'::text)
               FROM sexton.spawn
              WHERE (spawn.number = s.number))
            ELSE NULL::text
        END AS undo_id
   FROM sexton.step s;
CREATE VIEW sexton.steps AS
 SELECT t.id,
    s.number AS "position",
    s.name,
    s.type,
    s.state,
    s.attempt,
    s.started_at,
    s.ended_at,
    s.until,
    s.subject,
    convert_from(s.result, 'UTF8'::name) AS result,
    s.error,
    s.undo_kind,
    s.undo_id
   FROM (sexton.task t
     JOIN sexton.step_state s ON ((s.seq = t.seq)));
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
CREATE TABLE sexton.task_signal (
    seq bigint NOT NULL,
    number bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    place integer,
    id text COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL,
    actor text,
    taken_by text COLLATE pg_catalog."C"
);
ALTER TABLE sexton.task_signal ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sexton.task_signal_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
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
    p.checkpoint,
    t.tenant,
    t.parent,
    ((r.seq IS NULL) AND (NOT ((e.reason)::text IS DISTINCT FROM 'waiting'::text))) AS waiting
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
            running.key,
            running.number,
            running.batch,
            running.counted_tenant,
            running.spawn,
            running.waiting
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
    NULLIF(task_state.run_at, sexton.never()) AS run_at,
    task_state.started_at,
    task_state.worker,
    task_state.ended_at,
    convert_from(task_state.payload, 'UTF8'::name) AS payload,
    task_state.meta,
    convert_from(task_state.result, 'UTF8'::name) AS result,
    task_state.tenant,
    task_state.parent,
    task_state.waiting
   FROM sexton.task_state;
CREATE TABLE sexton.tenant_bucket (
    full_at timestamp with time zone NOT NULL,
    taken_at timestamp with time zone NOT NULL,
    pace bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000');
CREATE TABLE sexton.total (
    n bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    was text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C",
    last_at timestamp with time zone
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
INSERT INTO sexton.alert OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-29 18:12:46.544145+00', 'incident_abandoned', NULL, 'sexton:incident:06hc609pxfxghczeb59r84w56w', 'orders', 'abandoned', 'still stuck after 2 calls of Compensate: the gateway is down', NULL);
INSERT INTO sexton.alert OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-29 18:12:47.159669+00', 'task_failed', 'order', 'undoing', NULL, NULL, 'no courier', '{tenant:undoing}');
INSERT INTO sexton.alert OVERRIDING SYSTEM VALUE VALUES (3, '2026-12-29 18:12:47.249169+00', 'task_failed', 'work', 'failed', NULL, NULL, 'declined', NULL);
INSERT INTO sexton.cursor VALUES ('watch/orders	1	0', 12, '\x7b227761746368223a226f7264657273222c227368617264223a302c22736861726473223a312c226576657279223a35303030303030302c22627564676574223a322c2273696e6365223a22323032362d31322d32395431383a31323a34362e3434303534315a222c22626567616e223a22323032362d31322d32395431383a31323a34362e39393031395a222c22656e646564223a22323032362d31322d32395431383a31323a34362e3939313234303838385a222c22726f7773223a322c227472696564223a22323032362d31322d32395431383a31323a34362e3939313234303838385a227d', '2026-12-30 18:12:47.041578+00');
INSERT INTO sexton.cursor VALUES ('cron/reports', 2, '\x7b22646566696e6974696f6e223a227265706f7274734061313566383537303532616661313263222c2263726f6e223a2243524f4e5f545a3d55544320406576657279203173222c226b696e64223a227265706f7274222c227468726f756768223a22323032362d31322d32395431383a31323a34375a222c226e657874223a22323032362d31322d32395431383a31323a34385a222c226c6173745f7469636b223a22323032362d31322d32395431383a31323a34375a222c226c6173745f7461736b223a22736578746f6e3a63726f6e3a7265706f7274733a323032362d31322d32395431383a31323a34375a227d', '2027-03-29 18:12:48.000597+00');
INSERT INTO sexton.event VALUES (1, '2026-12-29 18:12:46.523686+00', '2026-12-29 18:12:46.455528+00', '2026-12-29 18:12:46.523686+00', 1, 1, 1, 'running', 'pending', 'error', 0, false, 'fixture/t2oasjdzfi', 'the gateway is down', NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (1, '2026-12-29 18:12:46.539258+00', '2026-12-29 18:12:46.534664+00', '2026-12-29 18:12:46.539258+00', 2, 2, 2, 'running', 'pending', 'error', 0, false, 'fixture/t2oasjdzfi', 'the gateway is down', NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (1, '2026-12-29 18:12:46.546394+00', '2026-12-29 18:12:46.541101+00', NULL, 3, 3, 2, 'running', 'done', 'succeeded', 0, false, 'fixture/t2oasjdzfi', NULL, NULL, NULL, NULL, '\x7b22736578746f6e3a6162616e646f6e6564223a227374696c6c20737475636b20616674657220322063616c6c73206f6620436f6d70656e736174653a20746865206761746577617920697320646f776e227d');
INSERT INTO sexton.event VALUES (2, '2026-12-29 18:12:47.019746+00', '2026-12-29 18:12:46.455528+00', '2026-12-29 18:12:47.019746+00', 1, 1, 0, 'running', 'pending', 'interrupted', 0, true, 'fixture/t2oasjdzfi', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (4, '2026-12-29 18:12:47.096628+00', '2026-12-29 18:12:47.069178+00', '9999-12-31 23:59:59.999999+00', 1, 1, 0, 'running', 'pending', 'waiting', 0, false, 'fixture/z7yypxtnpa', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (5, '2026-12-29 18:12:47.139474+00', '2026-12-29 18:12:47.119952+00', '9999-12-31 23:59:59.999999+00', 1, 1, 0, 'running', 'pending', 'waiting', 0, false, 'fixture/z7yypxtnpa', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (8, '2026-12-29 18:12:47.15802+00', '2026-12-29 18:12:47.153884+00', NULL, 1, 1, 1, 'running', 'failed', 'permanent', 0, false, 'fixture/z7yypxtnpa', 'no courier', NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (13, '2026-12-29 18:12:47.230933+00', '2026-12-29 18:12:47.216433+00', NULL, 1, 1, 0, 'running', 'done', 'succeeded', 0, false, 'fixture/gjjuquelms', NULL, NULL, NULL, NULL, '\x39323233333732303336383534373735383037');
INSERT INTO sexton.event VALUES (14, '2026-12-29 18:12:47.244236+00', '2026-12-29 18:12:47.237977+00', NULL, 1, 1, 1, 'running', 'failed', 'permanent', 0, false, 'fixture/gjjuquelms', 'declined', NULL, NULL, NULL, NULL);
INSERT INTO sexton.event VALUES (17, '2026-12-29 18:12:47.269182+00', NULL, NULL, 1, 0, 0, 'pending', 'canceled', 'canceled', 0, false, NULL, NULL, NULL, 'operator', 'not wanted', NULL);
INSERT INTO sexton.event VALUES (18, '2026-12-29 18:12:47.277533+00', '2026-12-29 18:12:47.274568+00', '2026-12-29 18:12:48.231703+00', 1, 1, 1, 'running', 'pending', 'error', 0, false, 'fixture/gjjuquelms', 'try again', NULL, NULL, NULL, NULL);
INSERT INTO sexton.expiry VALUES ('2027-01-05 18:12:46.546394+00', '{1}');
INSERT INTO sexton.expiry VALUES ('2027-01-05 18:12:47.230933+00', '{13}');
INSERT INTO sexton.expiry VALUES ('2027-01-05 18:12:47.256854+00', '{15}');
INSERT INTO sexton.expiry VALUES ('2027-01-05 18:12:47.269182+00', '{17}');
INSERT INTO sexton.held_under VALUES ('work', 1, 0, 0, 0, 0, 0);
INSERT INTO sexton.incident VALUES ('2026-12-29 18:12:46.44505+00', '2026-12-29 18:12:46.44505+00', NULL, 1, 2, 'orders', 'open', 'open', 'sexton:incident:06hc609pxegqkq8n2dzzkm1szm', '\x226f70656e22', NULL, NULL, 0, NULL, '{"(\"2026-12-29 18:12:46.44505+00\",0,1,opened,sexton:incident:06hc609pxegqkq8n2dzzkm1szm,,,)","(\"2026-12-29 18:12:46.477072+00\",1,1,called,sexton:incident:06hc609pxegqkq8n2dzzkm1szm,,,)"}');
INSERT INTO sexton.incident VALUES ('2026-12-29 18:12:46.44505+00', '2026-12-29 18:12:46.990502+00', '2026-12-29 18:12:46.56546+00', 2, 2, 'orders', 'abandoned', 'abandoned', 'sexton:incident:06hc609pxfxghczeb59r84w56w', '\x226162616e646f6e656422', '2026-12-29 18:12:46.543674+00', NULL, 0, 'still stuck after 2 calls of Compensate: the gateway is down', '{"(\"2026-12-29 18:12:46.44505+00\",0,1,opened,sexton:incident:06hc609pxfxghczeb59r84w56w,,,)","(\"2026-12-29 18:12:46.472932+00\",1,1,called,sexton:incident:06hc609pxfxghczeb59r84w56w,,,)","(\"2026-12-29 18:12:46.477722+00\",1,1,call_failed,sexton:incident:06hc609pxfxghczeb59r84w56w,\"the gateway is down\",,)","(\"2026-12-29 18:12:46.536558+00\",2,1,called,sexton:incident:06hc609pxfxghczeb59r84w56w,,,)","(\"2026-12-29 18:12:46.537278+00\",2,1,call_failed,sexton:incident:06hc609pxfxghczeb59r84w56w,\"the gateway is down\",,)","(\"2026-12-29 18:12:46.543674+00\",2,1,abandoned,sexton:incident:06hc609pxfxghczeb59r84w56w,\"still stuck after 2 calls of Compensate: the gateway is down\",,)"}');
INSERT INTO sexton.lease VALUES ('watch/orders	1	0', 'fixture/t2oasjdzfi', 1798567966439264, '2026-12-29 18:12:47.020334+00');
INSERT INTO sexton.migration VALUES (1, '2026-12-29 18:12:46.185636+00');
INSERT INTO sexton.migration VALUES (2, '2026-12-29 18:12:46.185636+00');
INSERT INTO sexton.operation OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-29 18:12:47.167882+00', 'signal', 'task', '{waiting}', 'confirmed', 'operator', NULL);
INSERT INTO sexton.operation OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-29 18:12:47.174515+00', 'set', 'schedule', '{leap}', NULL, NULL, NULL);
INSERT INTO sexton.operation OVERRIDING SYSTEM VALUE VALUES (3, '2026-12-29 18:12:47.265589+00', 'delete', 'task', '{pruned}', NULL, NULL, NULL);
INSERT INTO sexton.operation OVERRIDING SYSTEM VALUE VALUES (4, '2026-12-29 18:12:47.272695+00', 'cancel', 'task', '{canceled}', NULL, 'operator', 'not wanted');
INSERT INTO sexton.operation OVERRIDING SYSTEM VALUE VALUES (5, '2026-12-29 18:12:47.276956+00', 'pause', 'queue', '{held}', NULL, 'operator', 'maintenance');
INSERT INTO sexton.pause VALUES ('queue', 'held', 'operator', 'maintenance', '2026-12-29 18:12:47.276618+00', NULL);
INSERT INTO sexton.point VALUES ('2026-12-29 18:12:40+00', 3, 2, 3, 19315);
INSERT INTO sexton.progress VALUES (11, 7, 10, 'pages', '\x7b2270616765223a377d');
INSERT INTO sexton.ready VALUES (3, '2026-12-29 18:12:47.00239+00', 604800000000, 1, 0, false, false, 'report', 'default', NULL, NULL, NULL, NULL, NULL, 43, NULL, NULL, NULL);
INSERT INTO sexton.ready VALUES (2, '2026-12-29 18:12:47.019746+00', 604800000000, 2, 1, false, false, 'sexton:watch:orders', 'sexton:watch', 'open', 1, 0, 0, true, 6, NULL, NULL, NULL);
INSERT INTO sexton.ready VALUES (4, '9999-12-31 23:59:59.999999+00', 604800000000, 2, 0, false, false, 'order', 'default	waiting', NULL, 1, 0, 0, false, 9, NULL, NULL, true);
INSERT INTO sexton.ready VALUES (6, '2026-12-29 18:12:47.135795+00', 604800000000, 1, 0, false, false, 'errand', 'later	joining', NULL, NULL, NULL, NULL, NULL, 8, NULL, 10, NULL);
INSERT INTO sexton.ready VALUES (7, '2026-12-29 18:12:47.135795+00', 604800000000, 1, 0, false, false, 'errand', 'later	joining', NULL, NULL, NULL, NULL, NULL, 8, NULL, 10, NULL);
INSERT INTO sexton.ready VALUES (5, '9999-12-31 23:59:59.999999+00', 604800000000, 2, 0, false, false, 'order', 'default	joining', NULL, 1, 0, 0, false, 9, NULL, NULL, true);
INSERT INTO sexton.ready VALUES (9, '2026-12-29 18:12:47.162313+00', 604800000000, 1, 0, false, false, 'errand', 'later	undoing', NULL, NULL, NULL, NULL, NULL, 13, NULL, 14, NULL);
INSERT INTO sexton.ready VALUES (10, '2026-12-29 18:12:47.171211+00', 604800000000, 1, 0, false, false, 'errand', 'later	small', NULL, NULL, NULL, NULL, NULL, 6, NULL, NULL, NULL);
INSERT INTO sexton.ready VALUES (12, NULL, 604800000000, 1, 0, true, false, 'work', 'held', 'customer', NULL, NULL, NULL, NULL, 3, '2026-12-29 18:12:47.204409+00', NULL, NULL);
INSERT INTO sexton.ready VALUES (16, '9000-01-01 00:00:00+00', 604800000000, 1, 0, false, false, 'work', 'held', NULL, NULL, NULL, NULL, NULL, 3, NULL, NULL, NULL);
INSERT INTO sexton.ready VALUES (18, '2026-12-29 18:12:48.231703+00', 604800000000, 2, 0, false, false, 'work', 'held', NULL, 1, 1, 0, false, 12, NULL, NULL, NULL);
INSERT INTO sexton.ready VALUES (19, '2026-12-29 18:12:47.286068+00', NULL, 1, 0, false, false, 'work', 'held', NULL, NULL, NULL, NULL, NULL, 13, NULL, NULL, NULL);
INSERT INTO sexton.running VALUES (11, 2565425281959908307, '2026-12-29 18:12:47.200425+00', '2026-12-29 18:12:47.216433+00', 604800000000, 1, 1, 0, 0, false, false, false, 1, 'fixture/gjjuquelms', 'work', 'held', 'customer', 1, NULL, NULL, NULL, NULL);
INSERT INTO sexton.schedule VALUES (1, '2028-02-29 00:00:00+00', 'leap', NULL, 'small', '\x7b2263726f6e223a223020302032392032202a222c227a6f6e65223a22555443222c227461736b223a7b224944223a22222c224b696e64223a227265706f7274222c225175657565223a2264656661756c74222c224b6579223a22222c2254656e616e74223a22736d616c6c222c225072696f72697479223a302c225061796c6f6164223a22496d786c59584169222c224d657461223a6e756c6c2c2252756e4174223a22303030312d30312d30315430303a30303a30305a222c2244656c6179223a302c224465626f756e6365223a66616c73652c224d6178417474656d707473223a32352c224d617843726173686573223a352c22526574656e74696f6e223a3630343830303030303030303030302c224b6565704944223a307d7d', '\x7b22646566696e6974696f6e223a226c6561704063633438346136623034383333626539222c2263726f6e223a2243524f4e5f545a3d555443203020302032392032202a222c226b696e64223a227265706f7274222c227468726f756768223a22323032362d31322d32395431383a31323a34372e3137333032335a222c226e657874223a22323032382d30322d32395430303a30303a30305a227d');
INSERT INTO sexton.spawn VALUES (10, 5, 6, 7, 2, 0, 0, 0, false);
INSERT INTO sexton.spawn VALUES (14, 8, 9, 9, 1, 0, 0, 0, true);
INSERT INTO sexton.step VALUES (4, 1, '2026-12-29 18:12:47.090703+00', '2026-12-29 18:12:47.090706+00', NULL, 1, 1, NULL, 'reserve', 'work', 'done', NULL, '\x227265736572766522', NULL, NULL, '{"id": "06hc609sd1kzjkz82yyv40fctm", "kind": "errand", "queue": "later", "tenant": "waiting", "keep_id": 0, "debounce": false, "priority": 0, "retention": 604800000000, "max_crashes": 5, "max_attempts": 25}', '\x22756e646f207265736572766522');
INSERT INTO sexton.step VALUES (4, 3, '2026-12-29 18:12:47.091841+00', '2026-12-29 18:12:47.091842+00', NULL, 1, 1, NULL, 'charge', 'work', 'done', NULL, '\x2263686172676522', NULL, NULL, '{"id": "06hc609seeba3a2dm411tqqa58", "kind": "errand", "queue": "later", "tenant": "waiting", "keep_id": 0, "debounce": false, "priority": 0, "retention": 604800000000, "max_crashes": 5, "max_attempts": 25}', '\x22756e646f2063686172676522');
INSERT INTO sexton.step VALUES (4, 5, '2026-12-29 18:12:47.093112+00', NULL, NULL, 1, 0, NULL, 'start', 'await', 'waiting', 'go', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.step VALUES (5, 6, '2026-12-29 18:12:47.132558+00', '2026-12-29 18:12:47.132561+00', NULL, 1, 1, NULL, 'reserve', 'work', 'done', NULL, '\x227265736572766522', NULL, NULL, '{"id": "06hc609skd7hmk3twb34km16b4", "kind": "errand", "queue": "later", "tenant": "joining", "keep_id": 0, "debounce": false, "priority": 0, "retention": 604800000000, "max_crashes": 5, "max_attempts": 25}', '\x22756e646f207265736572766522');
INSERT INTO sexton.step VALUES (5, 8, '2026-12-29 18:12:47.133841+00', '2026-12-29 18:12:47.133842+00', NULL, 1, 1, NULL, 'charge', 'work', 'done', NULL, '\x2263686172676522', NULL, NULL, '{"id": "06hc609skpf1jm03jkr7jenf78", "kind": "errand", "queue": "later", "tenant": "joining", "keep_id": 0, "debounce": false, "priority": 0, "retention": 604800000000, "max_crashes": 5, "max_attempts": 25}', '\x22756e646f2063686172676522');
INSERT INTO sexton.step VALUES (5, 10, '2026-12-29 18:12:47.134602+00', '2026-12-29 18:12:47.134602+00', NULL, 1, 0, NULL, 'parcels', 'spawn', 'done', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.step VALUES (5, 11, '2026-12-29 18:12:47.138047+00', NULL, NULL, 1, 0, NULL, 'parcels/join', 'join', 'waiting', 'parcels', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.step VALUES (8, 12, '2026-12-29 18:12:47.156488+00', '2026-12-29 18:12:47.156491+00', NULL, 1, 1, NULL, 'reserve', 'work', 'done', NULL, '\x227265736572766522', NULL, NULL, '{"id": "06hc609spdqeywje9vqe2xftrc", "kind": "errand", "queue": "later", "tenant": "undoing", "keep_id": 0, "debounce": false, "priority": 0, "retention": 604800000000, "max_crashes": 5, "max_attempts": 25}', '\x22756e646f207265736572766522');
INSERT INTO sexton.step VALUES (8, 14, '2026-12-29 18:12:47.157528+00', '2026-12-29 18:12:47.157529+00', NULL, 1, 1, NULL, 'charge', 'work', 'done', NULL, '\x2263686172676522', NULL, NULL, '{"id": "06hc609spgp6761pd5e9e8tsgw", "kind": "errand", "queue": "later", "tenant": "undoing", "keep_id": 0, "debounce": false, "priority": 0, "retention": 604800000000, "max_crashes": 5, "max_attempts": 25}', '\x22756e646f2063686172676522');
INSERT INTO sexton.task VALUES (2, '2026-12-29 18:12:46.448367+00', '2026-12-29 18:12:46.448367+00', 604800000000, 0, NULL, 27, 7, 0, false, 'sexton:incident:06hc609pxegqkq8n2dzzkm1szm', 'sexton:watch:orders', 'sexton:watch', 'open', '\x226f70656e22', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (1, '2026-12-29 18:12:46.448367+00', '2026-12-29 18:12:46.448367+00', 604800000000, 0, NULL, 27, 7, 0, false, 'sexton:incident:06hc609pxfxghczeb59r84w56w', 'sexton:watch:orders', 'sexton:watch', 'abandoned', '\x226162616e646f6e656422', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (3, '2026-12-29 18:12:47.00239+00', '2026-12-29 18:12:47+00', 604800000000, 0, NULL, 25, 5, 0, false, 'sexton:cron:reports:2026-12-29T18:12:47Z', 'report', 'default', NULL, '\x22616c6c22', '{"sexton:tick": "2026-12-29T18:12:47Z"}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (4, '2026-12-29 18:12:47.049863+00', '2026-12-29 18:12:47.049863+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'waiting', 'order', 'default', NULL, '\x2277616974696e6722', NULL, NULL, 'waiting', NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (5, '2026-12-29 18:12:47.117826+00', '2026-12-29 18:12:47.117826+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'joining', 'order', 'default', NULL, '\x226a6f696e696e6722', NULL, NULL, 'joining', NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (7, '2026-12-29 18:12:47.135795+00', '2026-12-29 18:12:47.135795+00', 604800000000, 0, NULL, 25, 5, 0, false, '06hc609skrsjfhzfb8mpwk4dew', 'errand', 'later', NULL, '\x2270617263656c22', NULL, NULL, 'joining', 'joining', 10, '{tenant:joining}');
INSERT INTO sexton.task VALUES (6, '2026-12-29 18:12:47.135795+00', '2026-12-29 18:12:47.135795+00', 604800000000, 0, NULL, 25, 5, 0, false, '06hc609skrz2m2wncvhkrskk68', 'errand', 'later', NULL, '\x2270617263656c22', NULL, NULL, 'joining', 'joining', 10, '{tenant:joining}');
INSERT INTO sexton.task VALUES (8, '2026-12-29 18:12:47.152797+00', '2026-12-29 18:12:47.152797+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'undoing', 'order', 'default', NULL, '\x22756e646f696e6722', NULL, NULL, 'undoing', NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (9, '2026-12-29 18:12:47.162313+00', '2026-12-29 18:12:47.162313+00', 604800000000, 0, NULL, 25, 5, 0, false, '06hc609spgp6761pd5e9e8tsgw', 'errand', 'later', NULL, '\x22756e646f2063686172676522', NULL, NULL, 'undoing', 'undoing', 14, '{tenant:undoing}');
INSERT INTO sexton.task VALUES (10, '2026-12-29 18:12:47.171211+00', '2026-12-29 18:12:47.171211+00', 604800000000, 0, NULL, 25, 5, 0, false, '06hc609sr8qmkzd2e35rry5ra4', 'errand', 'later', NULL, '\x226d61696c22', NULL, NULL, 'small', NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (11, '2026-12-29 18:12:47.200425+00', '2026-12-29 18:12:47.200425+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'running', 'work', 'held', 'customer', '\x227022', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (12, '2026-12-29 18:12:47.204409+00', '2026-12-29 18:12:47.204409+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'parked', 'work', 'held', 'customer', '\x227022', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (13, '2026-12-29 18:12:47.205715+00', '2026-12-29 18:12:47.205715+00', 604800000000, NULL, NULL, 25, 5, -3, false, 'done', 'work', 'held', NULL, '\x227022', '{"trace": "done"}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (14, '2026-12-29 18:12:47.237141+00', '2026-12-29 18:12:47.237141+00', 604800000000, NULL, NULL, 25, 5, -3, false, 'failed', 'work', 'held', NULL, '\x227022', '{"trace": "failed"}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'pruned', 'work', NULL, NULL, NULL, NULL, '\x1fb680aa1ed965bc09f024abd808fad4', NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (16, '2026-12-29 18:12:47.266315+00', '9000-01-01 00:00:00+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'future', 'work', 'held', NULL, '\x227022', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (17, '2026-12-29 18:12:47.267308+00', '2026-12-29 19:12:47.267308+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'canceled', 'work', 'held', NULL, '\x227022', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (18, '2026-12-29 18:12:47.274136+00', '2026-12-29 18:12:47.274136+00', 604800000000, NULL, NULL, 25, 5, 0, false, 'retrying', 'work', 'held', NULL, '\x227022', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task VALUES (19, '2026-12-29 18:12:47.286068+00', '2026-12-29 18:12:47.286068+00', NULL, NULL, NULL, 25, 5, 0, false, 'pending', 'work', 'held', NULL, '\x225c753030303020c3a93c3e22', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO sexton.task_signal OVERRIDING SYSTEM VALUE VALUES (4, 1, '2026-12-29 18:12:47.167416+00', 1, 'event-1', 'confirmed', '\x227468652062616e6b22', 'operator', NULL);
INSERT INTO sexton.total VALUES (1, 'sexton:watch:orders', 'sexton:watch', 'running', 'pending', 'interrupted', '2026-12-29 18:12:47.019746+00');
INSERT INTO sexton.total VALUES (1, 'report', 'default', '', 'pending', 'enqueued', '2026-12-29 18:12:47.003706+00');
INSERT INTO sexton.total VALUES (1, 'orders', '', '', '', 'abandoned', '2026-12-29 18:12:46.544503+00');
INSERT INTO sexton.total VALUES (2, 'orders', '', '', '', 'opened', '2026-12-29 18:12:46.447622+00');
INSERT INTO sexton.total VALUES (1, 'sexton:watch:orders', 'sexton:watch', 'running', 'done', 'succeeded', '2026-12-29 18:12:46.546394+00');
INSERT INTO sexton.total VALUES (2, 'sexton:watch:orders', 'sexton:watch', 'running', 'pending', 'error', '2026-12-29 18:12:46.539258+00');
INSERT INTO sexton.total VALUES (2, 'sexton:watch:orders', 'sexton:watch', '', 'pending', 'enqueued', '2026-12-29 18:12:46.451037+00');
INSERT INTO sexton.total VALUES (4, 'errand', 'later', '', 'pending', 'enqueued', '2026-12-29 18:12:47.171716+00');
INSERT INTO sexton.total VALUES (3, 'order', 'default', '', 'pending', 'enqueued', '2026-12-29 18:12:47.153041+00');
INSERT INTO sexton.total VALUES (2, 'order', 'default', 'running', 'pending', 'waiting', '2026-12-29 18:12:47.139474+00');
INSERT INTO sexton.total VALUES (1, 'order', 'default', 'running', 'failed', 'permanent', '2026-12-29 18:12:47.15802+00');
INSERT INTO sexton.total VALUES (2, 'work', 'held', 'running', 'done', 'succeeded', '2026-12-29 18:12:47.256854+00');
INSERT INTO sexton.total VALUES (1, 'work', 'held', 'running', 'failed', 'permanent', '2026-12-29 18:12:47.244236+00');
INSERT INTO sexton.total VALUES (1, 'work', 'held', 'pending', 'canceled', 'canceled', '2026-12-29 18:12:47.269182+00');
INSERT INTO sexton.total VALUES (1, 'work', 'held', 'done', '', '', '2026-12-29 18:12:47.262929+00');
INSERT INTO sexton.total VALUES (1, 'work', 'held', 'running', 'pending', 'error', '2026-12-29 18:12:47.277533+00');
INSERT INTO sexton.total VALUES (9, 'work', 'held', '', 'pending', 'enqueued', '2026-12-29 18:12:47.28626+00');
INSERT INTO sexton.turn VALUES ('2026-12-29 18:12:47.135795+00', '2026-12-29 18:12:47.135795+00', 6, 0, 'errand', 'later', 'joining', NULL);
INSERT INTO sexton.turn VALUES ('2026-12-29 18:12:47.162313+00', '2026-12-29 18:12:47.162313+00', 9, 0, 'errand', 'later', 'undoing', NULL);
INSERT INTO sexton.turn VALUES ('2026-12-29 18:12:47.171211+00', '2026-12-29 18:12:47.171211+00', 10, 0, 'errand', 'later', 'small', NULL);
INSERT INTO sexton.undoing VALUES (8, NULL, NULL);
INSERT INTO sexton.worker VALUES ('fixture/gjjuquelms', 2000000, '2026-12-29 18:12:47.199524+00', '2026-12-29 18:12:47.201356+00', NULL, false, 0, '{work}', '{"Kinds": [{"Kind": "work", "Burst": 0, "Interval": 0, "KeyLimit": 1, "OnFailed": false, "BatchSize": 0, "BatchWait": 0, "Concurrency": 0, "GlobalLimit": 0, "TenantBurst": 0, "TenantLimit": 0, "TenantInterval": 0}], "Queues": {"held": 50, "default": 50}, "Schedules": null}');
SELECT pg_catalog.setval('sexton.alert_id_seq', 3, true);
SELECT pg_catalog.setval('sexton.claim_number', 53, true);
SELECT pg_catalog.setval('sexton.operation_seq_seq', 5, true);
SELECT pg_catalog.setval('sexton.past_incident_seq_seq', 1, false);
SELECT pg_catalog.setval('sexton.schedule_version', 1, true);
SELECT pg_catalog.setval('sexton.standby_mark', 1, false);
SELECT pg_catalog.setval('sexton.step_number', 15, true);
SELECT pg_catalog.setval('sexton.task_seq', 19, true);
SELECT pg_catalog.setval('sexton.task_signal_number_seq', 1, true);
ALTER TABLE ONLY sexton.alert
    ADD CONSTRAINT alert_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sexton.bucket
    ADD CONSTRAINT bucket_pkey PRIMARY KEY (kind, taken_at);
ALTER TABLE ONLY sexton.cursor
    ADD CONSTRAINT cursor_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sexton.debounce_start
    ADD CONSTRAINT debounce_start_pkey PRIMARY KEY (digest, seq);
ALTER TABLE ONLY sexton.event
    ADD CONSTRAINT event_pkey PRIMARY KEY (seq, step);
ALTER TABLE ONLY sexton.held_under
    ADD CONSTRAINT held_under_pkey PRIMARY KEY (kind, key_limit, tenant_limit, tenant_pace, tenant_burst, batch_size, batch_wait);
ALTER TABLE ONLY sexton.incident
    ADD CONSTRAINT incident_pkey PRIMARY KEY (watch, key);
ALTER TABLE ONLY sexton.lease
    ADD CONSTRAINT lease_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sexton.lost_worker
    ADD CONSTRAINT lost_worker_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sexton.migration
    ADD CONSTRAINT migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY sexton.operation
    ADD CONSTRAINT operation_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY sexton.past_incident
    ADD CONSTRAINT past_incident_pkey PRIMARY KEY (key, watch, seq);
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
ALTER TABLE ONLY sexton.schedule
    ADD CONSTRAINT schedule_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sexton.spawn
    ADD CONSTRAINT spawn_pkey PRIMARY KEY (number);
ALTER TABLE ONLY sexton.step
    ADD CONSTRAINT step_pkey PRIMARY KEY (seq, name);
ALTER TABLE ONLY sexton.task
    ADD CONSTRAINT task_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sexton.task_signal
    ADD CONSTRAINT task_signal_pkey PRIMARY KEY (seq, number);
ALTER TABLE ONLY sexton.tenant_bucket
    ADD CONSTRAINT tenant_bucket_pkey PRIMARY KEY (tenant, kind);
ALTER TABLE ONLY sexton.total
    ADD CONSTRAINT total_pkey PRIMARY KEY (kind, queue, was, state, reason);
ALTER TABLE ONLY sexton.undoing
    ADD CONSTRAINT undoing_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY sexton.worker
    ADD CONSTRAINT worker_pkey PRIMARY KEY (id);
CREATE INDEX child_note_by_spawn ON sexton.child_note USING btree (spawn);
CREATE INDEX debounce_start_by_check_at ON sexton.debounce_start USING btree (check_at);
CREATE INDEX event_by_state ON sexton.event USING btree (state, seq) WHERE (state = ANY (ARRAY['failed'::sexton.state, 'canceled'::sexton.state]));
CREATE INDEX event_with_error ON sexton.event USING btree (seq, step) WHERE (error IS NOT NULL);
CREATE INDEX expiry_by_at ON sexton.expiry USING btree (at);
CREATE INDEX freed_by_kind ON sexton.freed USING btree (kind, at);
CREATE INDEX incident_ended ON sexton.incident USING btree (((watch || ''::text)), ended_at) WHERE ((ended_at IS NOT NULL) AND (recovered_at IS NULL));
CREATE INDEX incident_recovered ON sexton.incident USING btree (recovered_at) WHERE (recovered_at IS NOT NULL);
CREATE INDEX incident_recurring ON sexton.incident USING btree (recurrences) WHERE (recurrences > 0);
CREATE INDEX incident_to_review_by_key ON sexton.incident_to_review USING btree (watch, key);
CREATE INDEX lease_by_expiry ON sexton.lease USING btree (expires_at);
CREATE INDEX operation_by_name ON sexton.operation USING gin (names);
CREATE INDEX parked_by_lane ON sexton.ready USING btree (kind, key, queue, rank, seq) WHERE (due IS NULL);
CREATE INDEX past_incident_by_age ON sexton.past_incident USING btree (over_at);
CREATE INDEX past_incident_recurring ON sexton.past_incident USING btree (over_at) WHERE (recurrences >= 3);
CREATE INDEX ready_by_key ON sexton.ready USING btree (kind, key, parked, seq) WHERE (key IS NOT NULL);
CREATE INDEX ready_by_lane ON sexton.ready USING btree (kind, queue, rank, due, seq) WITH (deduplicate_items=off) WHERE (due IS NOT NULL);
CREATE INDEX running_by_key ON sexton.running USING btree (kind, key, number) WHERE (key IS NOT NULL);
CREATE INDEX running_by_kind ON sexton.running USING btree (kind, number) WHERE counted;
CREATE INDEX running_by_tenant ON sexton.running USING btree (kind, counted_tenant, number) WHERE (counted_tenant IS NOT NULL);
CREATE INDEX schedule_by_due ON sexton.schedule USING btree (due, name) WHERE (due IS NOT NULL);
CREATE INDEX schedule_by_key ON sexton.schedule USING btree (key) WHERE (key IS NOT NULL);
CREATE INDEX schedule_by_tenant ON sexton.schedule USING btree (tenant) WHERE (tenant IS NOT NULL);
CREATE UNIQUE INDEX signal_by_id ON sexton.task_signal USING btree (seq, id) WHERE (id IS NOT NULL);
CREATE INDEX signal_untaken ON sexton.task_signal USING btree (seq, name, number) WHERE (taken_by IS NULL);
CREATE INDEX spawn_by_parent ON sexton.spawn USING btree (parent, number);
CREATE INDEX task_by_forget_at ON sexton.task USING btree (forget_at) WHERE (forget_at IS NOT NULL);
CREATE UNIQUE INDEX task_by_seq ON sexton.task USING btree (seq) WHERE (seq IS NOT NULL);
CREATE INDEX task_note_by_seq ON sexton.task_note USING btree (seq);
CREATE INDEX tenant_bucket_by_full_at ON sexton.tenant_bucket USING btree (full_at);
CREATE INDEX turn_by_lane ON sexton.turn USING btree (kind, queue, rank, due, from_due, from_seq);
CREATE INDEX turn_by_tenant ON sexton.turn USING btree (kind, tenant, queue, rank, due);
CREATE INDEX undo_by_key ON sexton.step USING btree (((undo ->> 'key'::text))) WHERE ((undo ->> 'key'::text) IS NOT NULL);
CREATE INDEX undo_by_tenant ON sexton.step USING btree (((undo ->> 'tenant'::text))) WHERE ((undo ->> 'tenant'::text) IS NOT NULL);
CREATE INDEX undoing_by_worker ON sexton.undoing USING btree (worker) WHERE (worker IS NOT NULL);
CREATE TRIGGER event_changed BEFORE UPDATE OF seq, step, at, was, state, reason, attempt ON sexton.event FOR EACH STATEMENT EXECUTE FUNCTION sexton.event_changed();
CREATE TRIGGER ready_added AFTER INSERT ON sexton.ready REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION sexton.ready_added();
CREATE TRIGGER running_added AFTER INSERT ON sexton.running REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION sexton.running_added();
CREATE TRIGGER task_deleted INSTEAD OF DELETE ON sexton.tasks FOR EACH ROW EXECUTE FUNCTION sexton.task_deleted();
CREATE TRIGGER worker_ended AFTER UPDATE OF ended ON sexton.worker FOR EACH ROW WHEN ((new.ended AND (NOT old.ended))) EXECUTE FUNCTION sexton.worker_ended();
CREATE TRIGGER worker_removed BEFORE DELETE ON sexton.worker FOR EACH ROW EXECUTE FUNCTION sexton.worker_removed();
-- PostgreSQL database dump complete
