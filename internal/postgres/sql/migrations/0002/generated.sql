
-- What every other function builds on.

-- Makes the transaction's commit wait for a synchronous standby even if it writes nothing else. What it found already
-- done may be a commit whose own wait was canceled, and a later commit reaches the standby only after that one.
-- Setting a sequence is the cheapest write: it locks no row and leaves no dead one. The warning of a canceled wait must get through.
create or replace function sexton.await_standby() returns text language sql
    return concat(setval('sexton.standby_mark', 1),
        case when current_setting('client_min_messages') <> 'notice' then set_config('client_min_messages', 'warning', true) end);

-- Every transaction of the library calls this, so a migration that older code cannot
-- work with shuts that code out at once, by raising the lower bound.
create or replace function sexton.require_format(code integer) returns void language plpgsql as $$
begin
    if code < 1 then
        raise 'the database has format 2, which is too new for this version of Sexton: upgrade the program' using errcode = 'SX001';
    elsif code > 2 then
        raise 'the database has format 2, and this version of Sexton needs %: run Migrate', code using errcode = 'SX001';
    elsif current_setting('synchronous_standby_names') <> '' and current_setting('transaction_read_only') = 'off' then
        perform sexton.await_standby();
    end if;
    if current_setting('citus.version', true) is not null then
        perform sexton.commit_in_two_phases();
    end if;
end $$;

-- Sets, for this transaction alone, what the host's defaults must not decide. Statistics
-- on a queue are always stale, so pinned plans leave the planner only index lookups.
create or replace function sexton.begin_work(code integer, pin_plans boolean, hurry boolean) returns void language plpgsql as $$
declare
    ignored text; -- an assignment is much cheaper than PERFORM, which runs a whole query
begin
    ignored := concat(set_config('sexton_tx.atomic', 'on', true), -- it writes no table of the host's: see citus.sql
        sexton.require_format(code),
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

create or replace function sexton.micros(n bigint) returns interval language sql immutable
    return n * interval '1 microsecond';

create or replace function sexton.unix_micros(t timestamptz) returns bigint language sql stable
    return (extract(epoch from t) * 1000000)::bigint;

-- The key of an advisory lock. Only transaction-level locks are taken, which work through PgBouncer.
--   exchange  shared by a worker's claims; taken alone to be sure that none is under way
--   complete  shared by a worker's Complete transactions, so that they can be found and ended
--   gate      held while a kind's limits are checked and used
--   fold      held while tallies are folded
create or replace function sexton.lock_key(purpose text, name text) returns bigint language sql stable
    return hashtextextended(purpose || ':' || name, 'sexton.task'::regclass::oid::bigint);

-- Ends the transactions that hold a lock for a worker that is frozen or cut off, so that their
-- row locks go. A role that may not end them leaves that to the server's own timeouts.
--
-- A transaction younger than grace is spared: it is about to end by itself, and the signal
-- could then strike whatever uses its connection next.
create or replace function sexton.evict(lock bigint, grace interval) returns void language plpgsql as $$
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

-- When two payloads, or two signals' values, are the same.
--
-- Between Go callers that means byte for byte. JSON from add_task and send_signal has been through jsonb, which
-- orders the keys and puts a space after each comma and colon. Go never writes such spaces, so they show where
-- a value came from, and it is the same as any value that jsonb turns into it.

-- Returns JSON as jsonb writes it, or null if that has no space or jsonb cannot hold it.
create or replace function sexton.via_jsonb(value bytea) returns bytea language plpgsql stable as $$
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

create or replace function sexton.same_json(a bytea, b bytea) returns boolean language sql stable
    return a = b or (a = sexton.via_jsonb(b) or b = sexton.via_jsonb(a)) is true;

-- What a marker keeps of a pruned task's payload: 16 bytes for the payload itself, and 8 for what jsonb makes of it.
create or replace function sexton.fingerprint(payload bytea) returns bytea language sql stable
    return substr(sha256(payload), 1, 16) || coalesce(substr(sha256(sexton.via_jsonb(payload)), 1, 8), '');

-- Is same_json for a task, which has its payload or else a fingerprint.
create or replace function sexton.same_payload(payload bytea, digest bytea, offered bytea) returns boolean language sql stable
    return case when payload is not null then sexton.same_json(payload, offered)
        else substr(digest, 1, 16) = substr(sha256(offered), 1, 16)
            or substr(digest, 17) = substr(sha256(offered), 1, 8)
            or (substr(digest, 1, 16) = substr(sha256(sexton.via_jsonb(offered)), 1, 16)) is true end;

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

-- Claiming tasks in batches. It runs under the kind's gate, so two claims never split what could be one batch.

-- Gathers batches around picked rows, and returns those that may start. A group is the tasks of one line
-- and key, and gets at most as many batches as it has picked rows.
--
-- The members of a batch that is neither full nor overdue are put off until their wait ends, so that claims do not meet
-- them again and again. due_since shows that they are due all the same, and each task that joins the group counts them anew.
create or replace function sexton.gather_batches(w sexton.want, picked tid[], moment timestamptz) returns sexton.batch[] language plpgsql as $$
declare
    wait    constant interval := sexton.micros(coalesce(w.batch_wait, 0));
    batches sexton.batch[];
begin
    with picks as materialized (
        select row_id, n, r.* from unnest(picked) with ordinality p(row_id, n),
            lateral (select queue, key, due, seq from sexton.ready where ctid = row_id offset 0) r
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
                            select ctid as row_id, seq, coalesce(due_since, due) as since, coalesce(bytes, sexton.task_bytes(seq)) as bytes from sexton.ready
                            where kind = w.kind and queue = g.queue and rank = w.rank and due between g.first_due and moment and key is null
                            order by due, seq limit g.most for update skip locked) due_now
                        union all
                        select * from (
                            select ctid, seq, due_since, coalesce(bytes, sexton.task_bytes(seq)) from sexton.ready
                            where kind = w.kind and queue = g.queue and rank = w.rank and due > moment and due <= moment + wait
                              and key is null and due_since is not null
                            order by due, seq limit g.most for update skip locked) put_off) keyless
                     where g.key is null order by since, seq limit g.most)
                    union all
                    -- In a key that runs in order, a task that cannot join is a candidate too, since it holds back those behind it.
                    select row_id, seq, since, bytes from (
                        select *, bool_and(joins) over (order by seq) as unbroken from (
                            select k.*, fits and (select true from sexton.ready where ctid = row_id and fits for update skip locked) is not null as joins
                            from (
                                select k.* from (values (false), (true)) p(parked), lateral (
                                    select ctid as row_id, seq, coalesce(due_since, due, '-infinity') as since,
                                        coalesce(bytes, sexton.task_bytes(seq)) as bytes, fits
                                    from sexton.ready r, lateral (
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
        update sexton.ready set due_since = coalesce(due_since, due), due = coalesce(due_since, due) + wait
        where ctid = any (array(select unnest(row_ids) from gathered where not starts)) and coalesce(due, 'infinity') <= moment
    )
    select array(
        select row(row_ids, seqs, bytes)::sexton.batch from (
            select n, row_ids, seqs, bytes from gathered where starts
            union all
            -- A picked task that its key's order keeps out stands alone, so that check_keys has it parked.
            select n, array[row_id], array[seq], 0 from picks
            where key is not null and w.key_limit = 1 and seq not in (select unnest(seqs) from gathered)) b
        order by n, seqs[1])
    into batches;
    return batches;
end $$;

-- Returns the members of the batches that have these leaders, in the order of their seqs, with a new number for each batch.
-- It takes batches while bytes are left, and cuts one short only at 16 MiB.
create or replace function sexton.fit_batches(gathered sexton.batch[], leaders tid[], budget bigint,
    out kept_leaders tid[], out kept tid[], out seqs bigint[], out numbers bigint[], out bytes bigint
) language plpgsql as $$
declare
    most constant bigint := 16 << 20;
begin
    with batch as materialized (
        select nextval('sexton.claim_number') as number, b.seqs, b.bytes,
            case when b.bytes > most then (sexton.fit_bytes(row_ids, most)).kept else row_ids end as row_ids
        from (
            select *, sum(g.bytes) over (order by ordinality) - g.bytes as before
            from unnest(gathered) with ordinality g where row_ids[1] = any (leaders)) b
        where before < budget
    )
    select array(select row_ids[1] from batch), array_agg(row_id), array_agg(seq), array_agg(number), (select sum(b.bytes) from batch b)
    into kept_leaders, kept, seqs, numbers, bytes
    from (select unnest(row_ids) as row_id, unnest(b.seqs[:cardinality(row_ids)]) as seq, number from batch b order by 2) members;
end $$;

-- An operator's actions.

-- Cancels those of the tasks that are in one of the states given, and returns them.
create or replace function sexton.cancel(seqs bigint[], states sexton.state[], cause sexton.reason, who text, why text)
returns bigint[] language plpgsql as $$
declare
    changed bigint[];
    held    bigint[];
    tokens  bigint[];
begin
    -- A task can move between ready and running after one is searched and before the other is.
    loop
        if 'pending' = any (states) then
            changed := changed || sexton.withdraw(seqs, cause, who, why);
        end if;
        if 'running' = any (states) then
            select array_agg(seq order by seq), array_agg(token order by seq) into held, tokens from sexton.running where seq = any (seqs);
            if held is not null then
                changed := changed || (sexton.settle(held, tokens, array_fill(cause::text, array[cardinality(held)]),
                    null, null, null, who, why)).canceled;
                perform sexton.hint_word('revoke');
            end if;
        end if;
        exit when not ('pending' = any (states) and exists (select from sexton.ready where seq = any (seqs))
                    or 'running' = any (states) and exists (select from sexton.running where seq = any (seqs)));
    end loop;
    return changed;
end $$;

-- Makes pending those of the tasks that can be retried, and returns them. It leaves their children as they are.
-- The lock on the task's row keeps it from being removed or retried by another meanwhile.
-- with_parents says that their parents have just been revived, so that nothing above them is undone.
create or replace function sexton.revive(seqs bigint[], states sexton.state[], who text, why text, with_parents boolean)
returns bigint[] language plpgsql as $$
declare
    moment  timestamptz;
    batch   record;
    spawns  bigint[];
    revived bigint[];
begin
    select array_agg(distinct spawn) filter (where spawn is not null) into spawns
    from (select spawn from sexton.task where seq = any (seqs) order by seq for no key update) locked;
    perform sexton.lock_parents(spawns);
    moment := clock_timestamp();
    for batch in
        with ended as materialized (
            select t.kind, t.queue, t.spawn, e.seq, e.step, e.attempt, e.state, e.unknown, greatest(moment, e.at) as at,
                case when e.state = 'canceled' then -- one that failed has started, so its time has come
                    coalesce((select run_at from sexton.event where seq = t.seq and reason = 'rescheduled' order by step desc limit 1), t.run_at)
                end as earliest
            from sexton.task t, lateral (select * from sexton.event where seq = t.seq order by step desc limit 1) e
            where t.seq = any (seqs) and e.state in ('failed', 'canceled') and e.state = any (states)
              and case when t.spawn is null or with_parents then (select true from sexton.undoing where seq = t.seq) is null
                  else not sexton.is_undone(t.seq) end
        ), recorded as (
            insert into sexton.event (seq, at, run_at, step, attempt, failures, was, state, reason, crashes, unknown, actor, note)
            select seq, at, greatest(at, earliest), step + 1, attempt, 0, state, 'pending', 'retried', 0, unknown, who, why from ended
        )
        select kind, queue, state, array_agg(seq) as members, array_agg(spawn) filter (where spawn is not null) as of_spawns
        from ended group by kind, queue, state
    loop
        revived := revived || batch.members;
        perform sexton.record_moves(batch.members, batch.kind, batch.queue, batch.state, 'pending', 'retried', moment, batch.of_spawns);
    end loop;
    delete from sexton.step s where seq = any (revived) and redo = (select attempt from sexton.ready where seq = s.seq);
    return revived;
end $$;

-- Retries tasks, and then the children that were canceled for their sake, one generation at a time. It returns the former.
create or replace function sexton.retry(seqs bigint[], states sexton.state[], who text, why text)
returns bigint[] language plpgsql as $$
declare
    retried bigint[] := sexton.revive(seqs, states, who, why, with_parents => false);
    parents bigint[] := retried;
begin
    while parents is not null loop
        seqs := sexton.canceled_children(parents);
        exit when cardinality(seqs) = 0;
        parents := sexton.revive(seqs, '{canceled}', who, why, with_parents => true);
    end loop;
    return retried;
end $$;

-- Applies an operator's action to the tasks that are in the state given, or in any, puts it on record, and returns their IDs.
-- It may run in the host's transaction, so it pins its own plans.
create or replace function sexton.change(action text, ids text[], the_state text, who text, why text, run_at timestamptz default null)
returns text[] language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set jit = off
as $$
declare
    states  sexton.state[] := case when the_state = '' then enum_range(null::sexton.state) else array[the_state::sexton.state] end;
    seqs    bigint[];
    names   text[];
    changed bigint[];
begin
    who := nullif(who, '');
    why := nullif(why, '');
    select array_agg(seq order by seq), array_agg(id order by seq) into seqs, names
    from sexton.task where id = any (ids) and payload is not null;
    if action in ('retry', 'delete') then
        perform sexton.finish_ends(seqs);
    end if;
    case action
        when 'cancel' then
            changed := sexton.cancel(seqs, states, 'canceled', who, why);
        when 'retry' then
            changed := sexton.retry(seqs, states, who, why);
        when 'delete' then
            changed := sexton.delete_tasks(seqs, states);
        when 'reschedule' then
            changed := sexton.withdraw(array(select seq from sexton.ready where seq = any (seqs) and waiting is null and 'pending' = any (states)),
                'rescheduled', who, why, coalesce(run_at, '-infinity'));
    end case;

    changed := array(select unnest(changed) order by 1);
    ids := array(select id from unnest(seqs, names) t(seq, id) where seq = changed[width_bucket(seq, changed)]);
    if cardinality(ids) > 0 then
        perform sexton.record_operation(action, 'task', ids, null, who, why);
    end if;
    return ids;
end $$;

-- Carries out a delete from the view tasks, and reports whether the task is gone. One with undos left stays, canceled.
create or replace function sexton.delete_from_view(the_id text) returns boolean language plpgsql as $$
begin
    perform sexton.change('cancel', array[the_id], '', session_user, 'deleted');
    return cardinality(sexton.change('delete', array[the_id], '', session_user, 'deleted from the view tasks')) > 0;
end $$;

-- The tasks that a workflow adds: its children and its undos. See store.Step.

-- Adds the tasks of one step to a parent, and returns what add_tasks does.
create or replace function sexton.add_spawn(the_parent bigint, the_number bigint, tasks sexton.new_tasks, of_undo boolean)
returns integer[] language plpgsql as $$
declare
    low    bigint := (select last_value + 1 from sexton.task_seq);
    origin record;
    taken  integer[];
begin
    select id, sexton.lineage_from(lineage, key, tenant) as lineage into origin from sexton.task where seq = the_parent;
    taken := sexton.add_tasks(tasks, the_parent => origin.id, the_spawn => the_number, the_lineage => origin.lineage,
        expect_new => cardinality(tasks.ids) >= 16);
    insert into sexton.spawn (number, parent, first_seq, last_seq, size, is_undo)
    select the_number, the_parent, low, last_value, cardinality(tasks.ids) - coalesce(cardinality(taken), 0), of_undo from sexton.task_seq;
    return taken;
end $$;

-- Stores a spawn step with its children, unless the task has a step of that name, and reports whether the hold stands.
create or replace function sexton.spawn_children(the_seq bigint, the_token bigint, the_name text, tasks sexton.new_tasks)
returns boolean language plpgsql as $$
declare
    moment      timestamptz := clock_timestamp();
    the_attempt integer;
    the_number  bigint;
    taken       integer[];
begin
    select attempt into the_attempt from sexton.running where seq = the_seq and token = the_token for key share;
    if not found then
        return false;
    end if;
    insert into sexton.step (seq, number, started_at, ended_at, attempt, tries, name, type, state)
    values (the_seq, nextval('sexton.step_number'), moment, moment, the_attempt, 0, the_name, 'spawn', 'done')
    on conflict do nothing returning number into the_number;
    if found then
        taken := sexton.add_spawn(the_seq, the_number, tasks, false);
        if taken is not null then
            raise 'the ID "%" is taken', tasks.ids[abs(taken[1])] using errcode = 'SX004';
        end if;
    end if;
    return true;
end $$;

-- How many children one call cancels. A worker's exchange has only seconds, and a task may have a million.
create or replace function sexton.most_children_canceled() returns integer language sql immutable
    return 10000;

-- Cancels the open children of tasks that have failed or been canceled, and theirs, one generation at a time.
-- If they are too many, read_notes goes on from here.
create or replace function sexton.cancel_children(parents bigint[]) returns void language plpgsql as $$
declare
    room     integer := sexton.most_children_canceled();
    children bigint[];
begin
    while room > 0 loop
        children := array(
            select c.seq from sexton.spawn s, lateral (
                select seq from sexton.ready where seq between s.first_seq and s.last_seq and spawn = s.number
                union all
                select seq from sexton.running where seq between s.first_seq and s.last_seq and spawn = s.number) c
            where s.parent = any (parents) and not s.is_undo limit room);
        if cardinality(children) = 0 then
            return;
        end if;
        room := room - cardinality(children);
        parents := case when room = 0 then parents end || sexton.cancel(children, '{pending,running}', 'parent_ended', null, null);
    end loop;
    perform sexton.note_tasks(sexton.with_children(parents), children_left => true);
end $$;

-- Those of the tasks that have spawned any children.
create or replace function sexton.with_children(seqs bigint[]) returns bigint[] language plpgsql stable as $$
begin
    return array(select distinct parent from sexton.spawn where parent = any (seqs) and not is_undo);
end $$;

-- Keeps the open parents of these spawns from ending before the transaction does. A parent that
-- fails then finds the children that the transaction has retried, and one that has failed is seen to have.
create or replace function sexton.lock_parents(spawns bigint[]) returns void language plpgsql as $$
declare
    parents bigint[] := array(select parent from sexton.spawn where number = any (spawns) and not is_undo);
begin
    -- A task can move between ready and running after one is searched and before the other is.
    while exists (select from unnest(parents) p where sexton.is_open(p)) loop
        parents := array(
            select unnest(parents)
            except select * from (select seq from sexton.ready where seq = any (parents) order by seq for key share) r
            except select * from (select seq from sexton.running where seq = any (parents) order by seq for key share) r);
    end loop;
end $$;

-- The children that were canceled because one of these tasks ended.
create or replace function sexton.canceled_children(parents bigint[]) returns bigint[] language plpgsql as $$
begin
    return array(
        select c.seq from sexton.spawn s, lateral (
            select seq from sexton.task where seq between s.first_seq and s.last_seq and spawn = s.number offset 0) c
        where s.parent = any (parents) and not s.is_undo
          and (select reason from sexton.event where seq = c.seq order by step desc limit 1) = 'parent_ended');
end $$;

-- Returns the name of the step whose undo is the next to be enqueued, or null if none is left.
create or replace function sexton.next_undo(the_seq bigint) returns text language plpgsql stable as $$
begin
    return (
        select name from sexton.step s
        where seq = the_seq and undo is not null and not (state = 'failed' and tries <= 1)
          and number < coalesce((select min(number + 0) from sexton.spawn where parent = the_seq and is_undo), number + 1)
        order by number desc limit 1);
end $$;

-- Enqueues a task's next undo, unless one before it has yet to end.
create or replace function sexton.enqueue_undo(the_seq bigint) returns void language plpgsql as $$
declare
    owed sexton.step;
    undo sexton.new_task;
begin
    -- There is a second round only if someone has taken the undo's ID, which leaves its spawn empty.
    while not exists (select from sexton.spawn where parent = the_seq and is_undo and done < size) loop
        select * into owed from sexton.step where seq = the_seq and name = (select sexton.next_undo(the_seq));
        exit when not found;
        undo := jsonb_populate_record(null::sexton.new_task, owed.undo);
        undo.payload := owed.undo_payload;
        perform sexton.add_spawn(the_seq, owed.number, sexton.pack_tasks(array[undo]), true);
    end loop;
end $$;

-- Begins the undoing of those that owe any, among tasks that have just failed or been canceled.
-- tokens is set if they were canceled while they ran. Their undos then wait until the handlers have returned.
create or replace function sexton.begin_undoing(seqs bigint[], tokens bigint[]) returns void language plpgsql as $$
declare
    -- A host's snapshot may be older than a running task's latest steps and children, or than the retry of a child.
    -- read_notes then takes a second look.
    unsure boolean := current_setting('transaction_isolation') in ('repeatable read', 'serializable');
    begun  record;
begin
    for begun in
        insert into sexton.undoing (seq, token, worker)
        select t.seq, t.token, case when t.token is not null then (select worker from sexton.event where seq = t.seq order by step desc limit 1) end
        from unnest(seqs, tokens) t(seq, token)
        where case when unsure and t.token is not null then true
            when (select true from sexton.step where seq = t.seq limit 1) then sexton.next_undo(t.seq) is not null end
        returning seq, token
    loop
        if begun.token is null then
            perform sexton.enqueue_undo(begun.seq);
        end if;
    end loop;
    if unsure then
        perform sexton.note_tasks(case when tokens is null then sexton.with_children(seqs) else seqs end, children_left => true);
    end if;
end $$;

-- Lets the undoing of canceled tasks go ahead, now that these attempts of theirs are over.
create or replace function sexton.attempts_returned(seqs bigint[], tokens bigint[]) returns void language plpgsql as $$
declare
    released bigint[];
begin
    with changed as (
        update sexton.undoing set token = null, worker = null
        where seq = any (seqs) and token = tokens[width_bucket(seq, seqs)] returning seq
    )
    select array_agg(seq) into released from changed;
    perform sexton.note_tasks(released);
end $$;

-- Does the same for a worker's attempts in a range of tokens, other than those that it knows to be running.
create or replace function sexton.attempts_abandoned(the_worker text, token_range int8range, known_seqs bigint[], known_tokens bigint[])
returns void language plpgsql as $$
begin
    perform sexton.attempts_returned(array_agg(seq order by seq), array_agg(token order by seq)) from (
        select seq, token from sexton.undoing where worker = the_worker and token <@ token_range
        except select * from unnest(known_seqs, known_tokens)) abandoned;
end $$;

-- Reports whether undoing has begun for a task, or for any that it was spawned from. Such a task cannot be retried.
create or replace function sexton.is_undone(the_seq bigint) returns boolean language plpgsql stable as $$
declare
    the_spawn bigint;
begin
    while the_seq is not null loop
        the_spawn := (select spawn from sexton.task where seq = the_seq);
        if the_spawn = 0 or exists (select from sexton.undoing where seq = the_seq) then
            return true;
        end if;
        the_seq := (select parent from sexton.spawn where number = the_spawn and not is_undo);
    end loop;
    return false;
end $$;

-- Reports whether a task is open, or can be retried. Its children are not pruned meanwhile.
create or replace function sexton.may_run_again(the_seq bigint) returns boolean language plpgsql stable as $$
begin
    return case
        when sexton.is_open(the_seq) then true
        when (select state from sexton.event where seq = the_seq order by step desc limit 1) in ('failed', 'canceled') then not sexton.is_undone(the_seq)
        else false
    end;
end $$;

-- Reports whether a task that has ended has undos left to enqueue, or children to cancel. Such a task cannot be removed.
create or replace function sexton.has_work_left(the_seq bigint) returns boolean language sql stable
    return case
        when (select true from sexton.task_note where seq = the_seq and children_left limit 1) then true
        when (select true from sexton.undoing where seq = the_seq) then sexton.next_undo(the_seq) is not null
        else false
    end;

-- Makes Citus commit a host's transaction in two phases.
--
-- Citus does not count writes to plain tables such as Sexton's. If all else that a transaction wrote is on one other
-- node, it commits there first and here afterwards, so a crash in between would keep the host's row and lose the task or its end.
-- No setting changes that. But any INSERT ... SELECT into a distributed table does, even one of no rows, which reaches no other node.
create or replace function sexton.commit_in_two_phases() returns void language plpgsql as $$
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

-- Claiming. claim_tasks goes through the lanes. For each, claim_in_order or claim_in_turns picks and
-- locks rows, and start_tasks moves those that may run from ready to running.

-- Reports whether seqs rise, and are so many and so close that one walk along an index beats a search for each.
create or replace function sexton.dense(seqs bigint[]) returns boolean language plpgsql immutable as $$
begin
    if cardinality(seqs) < 8 or seqs[cardinality(seqs)] - seqs[1] >= 2 * cardinality(seqs) then
        return false;
    end if;
    return seqs = array(select unnest(seqs) order by 1);
end $$;

-- The other transactions that may be open. A snapshot lists only those older than the latest to end. Testing
-- a row's xmax against these passes over the rows of other claims at a fraction of the cost of trying their locks.
create or replace function sexton.open_transactions() returns xid[] language plpgsql stable as $$
declare
    snapshot pg_snapshot := pg_current_snapshot();
    unlisted bigint := pg_snapshot_xmax(snapshot)::text;
begin
    return array_remove(array(
        select pg_snapshot_xip(snapshot)::xid union all select generate_series(unlisted, unlisted + 31)::text::xid8::xid
    ), pg_current_xact_id_if_assigned()::xid);
end $$;

-- How many rows to pick at once. Each may bring a whole batch with it.
create or replace function sexton.round_size(w sexton.want, room integer) returns integer language sql immutable
    return least(room, 1 + 10000 / w.batch_size);

-- About how many bytes a claim's reply holds for a task whose ready row does not say. octet_length does not read a large value.
create or replace function sexton.task_bytes(the_seq bigint) returns bigint language plpgsql stable as $$
begin
    return coalesce((select octet_length(payload) + coalesce(pg_column_size(meta), 0) from sexton.task where seq = the_seq), 0)
        + coalesce((select octet_length(checkpoint) from sexton.progress where seq = the_seq), 0);
end $$;

-- Keeps picked rows, in order, while any of the budget is left. It also returns their tenants.
create or replace function sexton.fit_bytes(picked tid[], budget bigint, out kept tid[], out bytes bigint, out tenants text[]) language plpgsql as $$
begin
    select array_agg(row_id), sum(size), array_agg(distinct tenant) into kept, bytes, tenants from (
        select row_id, size, tenant, sum(size) over (order by n) - size as before
        from unnest(picked) with ordinality p(row_id, n), lateral (
            select coalesce(r.bytes, sexton.task_bytes(seq)) as size, sexton.tenant_of(queue) as tenant
            from sexton.ready r where ctid = row_id offset 0) r) p
    where before < budget;
end $$;

-- Starts those of the picked rows that debouncing, batching and their keys allow, and sets the others aside.
-- debounced says that any of them is, and bytes is their size. A caller that knows their seqs, and which
-- of those have an earlier event, passes both: that saves a read when all of them start.
create or replace function sexton.start_tasks(w sexton.want, inout c sexton.lane_claim, picked tid[], debounced boolean, bytes bigint,
    seqs bigint[] default null, earlier bigint[] default null
) language plpgsql as $$
declare
    gathered     sexton.batch[];
    starting     tid[];
    blocked_keys text[];
    blocked_from bigint[];
    member_seqs  bigint[];
    numbers      bigint[]; -- beside member_seqs
    batches      bigint[];
begin
    if debounced then
        perform sexton.supersede(w.kind, picked);
    end if;
    if w.batch_size is not null then
        gathered := sexton.gather_batches(w, picked, c.moment);
        picked := array(select row_ids[1] from unnest(gathered));
    end if;
    if w.key_limit is not null then
        select * into picked, blocked_keys, blocked_from from sexton.check_keys(w, picked);
    end if;
    starting := picked;
    if w.batch_size is not null then
        select * into picked, starting, member_seqs, numbers, bytes from sexton.fit_batches(gathered, picked, c.bytes);
    end if;

    if seqs is null or debounced or w.key_limit is not null or w.batch_size is not null then
        select array_agg(seq), array_agg(batch) filter (where batch is not null), array_agg(seq) filter (where step > 1)
        into seqs, batches, earlier
        from (
            select seq, step, batch from sexton.ready, lateral (select numbers[width_bucket(seq, member_seqs)]) b(batch)
            where ctid = any (starting) order by batch, case when batch is null then least(due, c.moment) end, seq) r;
    end if;

    if seqs is not null then
        if debounced then
            perform sexton.record_debounced(starting, c.moment);
        end if;
        if w.tenant_pace is not null then
            perform sexton.take_tenant_tokens(w, picked, c.moment);
        end if;
        with gone as (
            delete from sexton.ready where ctid = any (starting)
            returning seq, due, retention, step, attempt, failures, crashes, unknown, queue, key, spawn, waiting
        )
        insert into sexton.running (seq, token, number, due, started_at, retention, step, attempt, failures, crashes,
            unknown, counted, on_failed, key_limit, worker, kind, queue, key, spawn, waiting, batch, counted_tenant)
        select seq, c.token, c.number, least(due, c.moment), c.moment, retention, step, coalesce(attempt, 0) + 1, coalesce(failures, 0),
            coalesce(crashes, 0), coalesce(unknown, false), w.global_limit is not null, w.on_failed, w.key_limit, c.worker, w.kind, w.queue, key,
            spawn, waiting, case when numbers is not null then numbers[width_bucket(seq, member_seqs)] end,
            case when w.tenant_limit is not null then nullif(sexton.tenant_of(gone.queue), '') end
        from gone;
        c.seqs := c.seqs || seqs;
        c.batches := c.batches || batches;
        c.earlier := c.earlier || earlier;
        c.room := c.room - least(cardinality(seqs), cardinality(picked));
        c.bytes := c.bytes - bytes;
    end if;

    -- After one park that reached its bound, this claim passes over blocked keys, and leaves them to the next.
    if blocked_keys is not null and (cardinality(c.crowded) > 0 or not sexton.park(w.kind, blocked_keys, blocked_from, c.moment)) then
        c.crowded := c.crowded || blocked_keys;
    end if;
end $$;

-- Claims the tasks of a lane in which no tenant's turn is due. next_turn is when one will be, or null.
create or replace function sexton.claim_in_order(w sexton.want, inout c sexton.lane_claim, next_turn timestamptz) language plpgsql as $$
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
        wanted := sexton.round_size(w, c.room);
        -- The limit stands inside the subquery, so that no plan can lock more rows than it says.
        select array_agg(p.ctid), array_agg(p.seq), array_agg(p.seq) filter (where p.step > 1), min(p.due), max(p.due), bool_or(p.debounce),
            case when count(p.bytes) = count(*) then sum(p.bytes) end
        into picked, seqs, earlier, first_due, last_due, debounced, bytes
        from (
            select r.ctid, r.debounce, r.due, r.seq, r.step, r.bytes from sexton.ready r
            where kind = w.kind and queue = w.queue and rank = w.rank and (due, seq) >= (w.due, w.seq) and due <= c.moment
              and (key is null or key <> all (c.crowded))
              and (xmax = 0 or xmax <> all ((select sexton.open_transactions())::xid[]))
            order by due, seq limit wanted for update skip locked) p;
        drained := picked is null;
        exit when drained;

        if bytes is null or bytes > c.bytes then
            select f.kept, f.bytes into picked, bytes from sexton.fit_bytes(picked, c.bytes) f;
            if cardinality(picked) < cardinality(seqs) then -- other claims pass over the rest while it is locked
                perform sexton.hint(w.kind, w.queue, w.rank, first_due);
            end if;
        end if;
        whole := w.batch_size is null and cardinality(picked) = cardinality(seqs);
        c := sexton.start_tasks(w, c, picked, debounced, bytes, case when whole then seqs end, earlier);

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
            select due from sexton.ready where kind = w.kind and queue = w.queue and rank = w.rank and due > c.moment
            order by due limit 1), 'infinity');
    end if;
end $$;

-- What a task's earlier attempts left behind, in the form of store.Task.
create or replace function sexton.earlier_attempts(the_seq bigint) returns jsonb language plpgsql as $$
begin
    return (
        select jsonb_build_object(
            'Attempt', attempt, 'Failures', failures, 'Crashes', crashes, 'OutcomeUnknown', unknown,
            'Again', case when isfinite(run_at) then sexton.unix_micros(run_at) end,
            'LastError', (select error from sexton.event where seq = the_seq and error is not null order by step desc limit 1))
            || coalesce((select jsonb_build_object('Saved', encode(checkpoint, 'base64'), 'Progress', jsonb_build_object('Done', done, 'Total', total, 'Note', note))
                from sexton.progress where seq = the_seq), '{}')
        from sexton.event where seq = the_seq order by step desc limit 1);
end $$;

-- Claims from the wanted lanes, in their order. Those that are marked as tied go by their first tasks. It returns a row for each
-- task, with earlier_attempts in extra. A row without an id follows for the lane: its run_at and seq are where the next claim
-- enters, its wake is when, and its extra is what allowance found.
--
-- It stops taking from a queue once it has 4 MiB of it, so that the reply crosses a slow link in seconds.
create or replace function sexton.claim_tasks(the_worker text, the_token bigint, wants jsonb, room integer[])
returns table (
    lane integer, seq bigint, run_at timestamptz, wake timestamptz, id text, key text, payload bytea, meta jsonb,
    created_at timestamptz, max_attempts integer, max_crashes smallint, extra jsonb, tenant text, parent text, batch bigint
) language plpgsql as $$
#variable_conflict use_column
declare
    moment    timestamptz := clock_timestamp();
    bytes     bigint[] := array_fill(4 << 20, array[cardinality(room)]); -- beside room
    w         sexton.want;
    c         sexton.lane_claim;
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
            (select r.due, r.seq from sexton.ready r
             where r.kind = x.kind and r.queue = x.queue and r.rank = x.rank and r.due is not null and (r.due, r.seq) >= (x.due, x.seq)
             order by r.due, r.seq limit x.tied::integer)
            union all
            (select t.from_due, t.from_seq from sexton.turn t
             where t.kind = x.kind and t.queue = x.queue and t.rank = x.rank and t.due between x.due and moment
             order by t.due limit x.tied::integer)
            order by due, seq limit 1) head on true;
    end if;

    while i < jsonb_array_length(wants) loop
        w := jsonb_populate_record(null::sexton.want, wants -> i);
        i := i + 1;
        allowed := least(room[w.rooms[1]], room[w.rooms[2]], room[w.rooms[3]]);
        continue when allowed <= 0 or bytes[w.rooms[1]] <= 0;
        lane := w.lane;
        extra := null;
        c := row(the_worker, the_token, moment, 9223372036854775807, allowed, bytes[w.rooms[1]], null, null, null, '{}', w.due, w.seq, moment);
        if pauses or coalesce(w.global_limit, w.key_limit, w.pace, w.tenant_limit, w.tenant_pace, w.batch_size) is not null then
            limits := sexton.allowance(w, allowed, moment);
            allowed := limits.allowed;
            c.room := allowed;
            c.wake := limits.again;
            c.number := coalesce(limits.number, c.number);
            w.counted_from := limits.counted_from;
            extra := jsonb_build_object('AtLimit', limits.at_limit, 'CountedFrom', limits.counted_from);
        end if;

        if allowed > 0 then
            next_turn := sexton.first_turn(w);
            if next_turn <= moment then
                c := sexton.claim_in_turns(w, c);
            else
                c := sexton.claim_in_order(w, c, next_turn);
            end if;
        end if;

        if c.seqs is not null then
            seqs := c.seqs;
            batches := c.batches;
            earlier := c.earlier;
            -- The two differ only in how they reach the tasks.
            if sexton.dense(seqs) then
                return query
                select lane, seq, run_at, moment, id::text, key::text, payload, meta, created_at, max_attempts, max_crashes,
                    case when seq = any (earlier) then sexton.earlier_attempts(seq) end, tenant::text, parent::text,
                    case when batches is not null then batches[width_bucket(seq, seqs)] end
                from sexton.task where seq between seqs[1] and seqs[cardinality(seqs)]
                    and (seqs[cardinality(seqs)] - seqs[1] < cardinality(seqs) or seq - seqs[width_bucket(seq, seqs)] = 0)
                order by seq;
            else
                return query
                select lane, seq, run_at, moment, id::text, key::text, payload, meta, created_at, max_attempts, max_crashes,
                    case when seq = any (earlier) then sexton.earlier_attempts(seq) end, tenant::text, parent::text, its_batch
                from (select unnest(seqs) as wanted, unnest(batches) as its_batch) s, lateral (
                    select seq, run_at, id, key, payload, meta, created_at, max_attempts, max_crashes, tenant, parent
                    from sexton.task where seq = wanted offset 0) t;
            end if;
            get diagnostics returned = row_count;
            if returned < cardinality(seqs) then -- someone has deleted task rows by hand
                delete from sexton.running r where seq = any (seqs) and (select true from sexton.task where seq = r.seq) is null;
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
                perform sexton.take_tokens(w, allowed - c.room, moment);
            end if;
        end if;
        run_at := c.due;
        seq := c.seq;
        wake := c.wake;
        return next;
    end loop;
end $$;

-- The first and last statements of a transaction in which a handler writes the host's own tables.
-- They run under the host's settings and isolation level, so they pin their own plans.

-- Marks the host's transaction as a worker's, so that recovery can end it if the worker freezes.
create or replace function sexton.begin_complete(code integer, worker bytea) returns void language plpgsql as $$
declare
    ignored text;
begin
    ignored := concat(sexton.require_format(code), pg_advisory_xact_lock_shared(sexton.lock_key('complete', convert_from(worker, 'UTF8'))));
end $$;

-- Makes the commit durable. The idle timeout bounds the lock on the running row where recovery may not end the transaction.
create or replace function sexton.before_commit() returns text language sql
    return concat(set_config('idle_in_transaction_session_timeout', '30s', true),
        case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end);

-- Settles an attempt as succeeded, or raises an error if its hold is gone. It returns the transaction's hints.
-- It does what succeed does, in plain statements, which cost less for one row.
create or replace function sexton.complete_attempt(the_seq bigint, the_token bigint, result bytea) returns text language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
declare
    ignored text := sexton.before_commit();
    moment  timestamptz := clock_timestamp();
    r       sexton.running;
begin
    delete from sexton.running where seq = the_seq and token = the_token returning * into r;
    if not found then
        raise 'the attempt no longer holds its task' using errcode = 'SX002';
    end if;
    if r.failures + r.crashes > 0 then
        if sexton.made_progress(the_seq, r.attempt) then
            r.failures := 0;
            r.crashes := 0;
        end if;
    end if;
    insert into sexton.event (seq, at, started_at, step, attempt, failures, was, state, reason, crashes, unknown, worker, result)
    values (the_seq, greatest(moment, r.started_at), r.started_at, r.step, r.attempt, r.failures, 'running', 'done', 'succeeded',
        r.crashes, r.unknown, r.worker, result);
    ignored := sexton.record_moves(array[the_seq], r.kind, r.queue, 'running', 'done', 'succeeded', moment, nullif(array[r.spawn], '{null}'),
        retention => r.retention, keys => nullif(array[r.key], '{null}'), key_limit => r.key_limit, waited => (r.waiting is not null)::integer,
        lag => r.started_at - r.due, tenants => nullif(array[r.counted_tenant], '{null}'));
    return sexton.announce('', '');
end $$;

-- Settles the attempts of a batch as succeeded, or raises an error if any hold is gone. It returns the transaction's hints.
create or replace function sexton.complete_attempts(seqs bigint[], tokens bigint[], results bytea[]) returns text language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
declare
    ignored text := sexton.before_commit();
begin
    if coalesce(cardinality(sexton.succeed(seqs, tokens, results)), 0) < cardinality(seqs) then
        raise 'the attempt no longer holds its task' using errcode = 'SX002';
    end if;
    return sexton.announce('', '');
end $$;

-- Stores a work step as done, or raises an error if the hold is gone or the step has ended before.
create or replace function sexton.complete_step(the_seq bigint, the_token bigint, the_name text, result bytea, took bigint, undo text, undo_payload bytea)
returns text language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
declare
    ignored     text := sexton.before_commit();
    the_attempt integer;
begin
    select attempt into the_attempt from sexton.running where seq = the_seq and token = the_token for key share;
    if not found then
        raise 'the attempt no longer holds its task' using errcode = 'SX002';
    end if;
    if sexton.write_steps(array[the_seq], array[the_attempt], array[the_name], '{work}', '{done}', array[result], null,
        array[took], null, array[undo], array[undo_payload]) = 0
    then
        raise 'step "%" has already ended', the_name using errcode = 'SX003';
    end if;
    return '';
end $$;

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

-- Debouncing: of the debounced tasks of a kind and key, only the latest runs.

create or replace function sexton.debounce_digest(kind text, key text) returns bytea language sql stable
    return substr(sha256(convert_to(kind || e'\t' || key, 'UTF8')), 1, 16);

-- For each key of a picked debounced task, cancels the pending debounced tasks that a later one has
-- replaced, whether that one is pending or has started.
--
-- It passes over rows that others have locked, so that two claims never wait for each other. That is safe: a
-- claim checks its own rows, and the one statement below sees any later task as either pending or started.
create or replace function sexton.supersede(the_kind text, picked tid[]) returns void language plpgsql as $$
declare
    replaced bigint[] := array(
        select old.seq
        from (
            select key, greatest(
                (select max(seq + 0) from sexton.ready where kind = the_kind and key = k.key and debounce), -- + 0 keeps it off the primary key
                (select max(seq) from sexton.debounce_start where digest = sexton.debounce_digest(the_kind, k.key))) as latest
            from (select distinct key from sexton.ready where ctid = any (picked) and debounce) k offset 0) k,
        lateral (select seq from sexton.ready where kind = the_kind and key = k.key and debounce and seq + 0 < k.latest for update skip locked) old);
begin
    if replaced <> '{}' then
        perform sexton.withdraw(replaced, 'superseded', null, null);
    end if;
end $$;

-- Records that the debounced tasks among these rows are starting.
create or replace function sexton.record_debounced(picked tid[], moment timestamptz) returns void language plpgsql as $$
begin
    insert into sexton.debounce_start (seq, check_at, digest)
    select seq, moment + interval '24 hours', sexton.debounce_digest(kind, key) from sexton.ready r
    where ctid = any (picked) and debounce and key is not null
      and (select true from sexton.debounce_start where digest = sexton.debounce_digest(r.kind, r.key) and seq = r.seq) is null;
end $$;

-- Looks at a number of the records that are a day old, and returns how many. One stays for another day while its task
-- exists, or while it is the latest for its key and an earlier one is left, since an operator could retry that task.
create or replace function sexton.prune_debounced(most integer, moment timestamptz) returns integer language plpgsql as $$
declare
    checked tid[] := array(select ctid from sexton.debounce_start where check_at <= moment order by check_at limit most for update skip locked);
begin
    delete from sexton.debounce_start d
    where ctid = any (checked) and (select true from sexton.task where seq = d.seq) is null
      and (d.seq < (select max(seq) from sexton.debounce_start where digest = d.digest)
        or d.seq = (select min(seq) from sexton.debounce_start where digest = d.digest));
    update sexton.debounce_start set check_at = moment + interval '24 hours' where ctid = any (checked);
    return cardinality(checked);
end $$;

-- Adding tasks. Every task comes in through add_tasks.

-- Describes a task, with the defaults of store.NewTask. Null is for ever in retention and keep_id.
create or replace function sexton.describe_task(
    id text, kind text, queue text, payload bytea, retention bigint, keep_id bigint,
    key text default null, tenant text default null, parent text default null, priority integer default 0, meta jsonb default null,
    run_at timestamptz default null, delay bigint default null, debounce boolean default false,
    max_attempts integer default null, max_crashes integer default null
) returns sexton.new_task language sql immutable
    return row(id, kind, queue, payload, retention, keep_id, key, tenant, parent, priority, meta, run_at, delay, debounce,
        coalesce(max_attempts, 25), coalesce(max_crashes, 5))::sexton.new_task;

-- Turns rows into columns.
create or replace function sexton.pack_tasks(tasks sexton.new_task[]) returns sexton.new_tasks language plpgsql immutable as $$
begin
    return (
        select row(array_agg(ordinality::integer order by id collate "C", ordinality),
            array_agg(id), array_agg(payload), array_agg(key), array_agg(tenant), array_agg(parent), array_agg(meta::text),
            array_agg(run_at), array_agg(delay), array_agg(ordinality::integer order by ordinality), array_agg(kind), array_agg(queue),
            array_agg(priority), array_agg(debounce), array_agg(max_attempts), array_agg(max_crashes), array_agg(retention), array_agg(keep_id)
        )::sexton.new_tasks
        from unnest(tasks) with ordinality);
end $$;

-- Turns columns into rows, in the same order.
create or replace function sexton.unpack_tasks(tasks sexton.new_tasks) returns sexton.new_task[] language plpgsql immutable as $$
begin
    return array(
        select row(t.id, s.kind, s.queue, t.payload, s.retention, s.keep_id, t.key, t.tenant, t.parent, s.priority, t.meta::jsonb,
            t.run_at, t.delay, s.debounce, s.max_attempts, s.max_crashes)::sexton.new_task
        from unnest(tasks.ids, tasks.payloads, tasks.keys, tasks.tenants, tasks.parents, tasks.metas, tasks.run_ats, tasks.delays, tasks.shapes)
            with ordinality t(id, payload, key, tenant, parent, meta, run_at, delay, shape, position),
        lateral (select tasks.kinds[shape], tasks.queues[shape], tasks.priorities[shape], tasks.debounces[shape],
            tasks.attempt_budgets[shape], tasks.crash_budgets[shape], tasks.retentions[shape], tasks.keep_ids[shape]
        ) s(kind, queue, priority, debounce, max_attempts, max_crashes, retention, keep_id)
        order by t.position);
end $$;

-- Adds tasks, and returns the positions of those whose ID was taken, or null if there are none: as they
-- are for a duplicate, and negated for a conflict. It never raises for either, since it may run in the
-- host's transaction; for the same reason it pins its own plans.
--
--   independent  lets the others be added in spite of a conflict
--   positions    adds only these of the tasks
--   the_parent   is the parent of those that name none; the_spawn and the_lineage go with it
--   expect_new   first tries a plain insert, which saves a quarter of the cost if no ID is taken. That needs
--                a subtransaction, and a host's transaction with too many of those slows every other.
--
-- Tasks are inserted in the order of their IDs, so that batches which meet in the unique index wait for each other
-- and do not deadlock. offset 0 keeps each task's shape from being looked up again for each column.
create or replace function sexton.add_tasks(
    tasks sexton.new_tasks, independent boolean default true, positions integer[] default null,
    the_parent text default null, the_spawn bigint default null, the_lineage text[] default null, expect_new boolean default false
) returns integer[] language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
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
    seqs      bigint[] := array(select nextval('sexton.task_seq') from (select generate_series(1, cardinality(ids))) i);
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
            insert into sexton.task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
                priority, debounce, id, kind, queue, key, tenant, parent, spawn, lineage, payload, meta)
            select seqs[i], moment, coalesce(run_ats[i], moment + sexton.micros(delays[i]), moment), retentions[s], keep_ids[s],
                attempt_budgets[s], crash_budgets[s], priorities[s], debounces[s], ids[i], kinds[s], queues[s],
                keys[i], tenants[i], coalesce(parents[i], the_parent), the_spawn, the_lineage, payloads[i], metas[i]::jsonb
            from (select i, shapes[i] as s from (select unnest(picks) i) i offset 0) p;
        exception when unique_violation then
            expect_new := false;
        end;
    end if;

    while not expect_new loop
        insert into sexton.task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
            priority, debounce, id, kind, queue, key, tenant, parent, spawn, lineage, payload, meta)
        select seqs[i], moment, coalesce(run_ats[i], moment + sexton.micros(delays[i]), moment), retentions[s], keep_ids[s],
            attempt_budgets[s], crash_budgets[s], priorities[s], debounces[s], ids[i], kinds[s], queues[s],
            keys[i], tenants[i], coalesce(parents[i], the_parent), the_spawn, the_lineage, payloads[i], metas[i]::jsonb
        from (select i, shapes[i] as s from (select unnest(picks) i) i offset 0) p
        on conflict (id) do nothing;
        get diagnostics added = row_count;
        exit when added = cardinality(picks);

        -- Only a second statement sees the row that the insert lost a race to. Under REPEATABLE READ
        -- it can also see a task that has since been removed, beside the new one that took its ID.
        select array_agg(case when t.kind = kinds[shapes[i]] and sexton.same_payload(t.payload, t.digest, payloads[i])
                then i else -i end),
            bool_and(t.kind is not null)
        into taken, all_found
        from unnest(picks) i
        left join lateral (select * from sexton.task where id = ids[i] order by seq desc nulls last limit 1) t on true
        where t.seq is distinct from seqs[i];
        exit when all_found and (independent or 0 < all (taken));

        -- Either there is a conflict, or an ID has come free since the insert and gets another try.
        delete from sexton.task where seq = any (seqs);
        if all_found then
            return taken;
        end if;
        taken := null;
    end loop;

    if taken is not null then
        picks := array(select unnest(picks) except select abs(unnest(taken)));
    end if;
    insert into sexton.ready (seq, due, retention, step, rank, debounce, kind, queue, key, spawn, bytes)
    select seqs[i], greatest(moment, coalesce(run_ats[i], moment + sexton.micros(delays[i]))), retentions[s], 1, 4 * priorities[s],
        debounces[s], kinds[s], sexton.line(queues[s], tenants[i]), keys[i], the_spawn,
        octet_length(payloads[i]) + coalesce(octet_length(metas[i]), 0)
    from (select i, shapes[i] as s from (select unnest(picks) i order by 1) i offset 0) p;
    return taken;
end $$;

-- Erasing everything that holds the data of a key or a tenant. See store.EraseRequest.

-- Returns the tasks that came from these, all the way down, and that lack the mark in their lineage.
-- Only format 1 made such tasks: its follow-ups, which their IDs tie to the task that failed.
create or replace function sexton.unmarked_descendants(seqs bigint[], mark text) returns bigint[] language plpgsql as $$
declare
    descendants bigint[];
begin
    while cardinality(seqs) > 0 loop
        seqs := array(
            select t.seq from unnest(seqs) origin, lateral (
                select seq, lineage from sexton.task where id > format('sexton:failed:%s:', origin) and id < format('sexton:failed:%s;', origin)
                union all
                select c.seq, c.lineage from sexton.spawn s, lateral (
                    select seq, lineage from sexton.task where seq between s.first_seq and s.last_seq and spawn = s.number offset 0) c
                where s.parent = origin) t
            where t.seq is not null and (mark = any (t.lineage)) is not true);
        descendants := descendants || seqs;
    end loop;
    return descendants;
end $$;

-- Drops the undos of a key or a tenant from the steps of tasks that stay. One that was enqueued keeps its kind and ID.
create or replace function sexton.erase_undos(the_key text, the_tenant text) returns void language plpgsql as $$
begin
    update sexton.step s set undo_payload = null,
        undo = (select jsonb_build_object('kind', s.undo -> 'kind', 'id', s.undo -> 'id') from sexton.spawn where number = s.number)
    where ctid = any (array(
        select ctid from sexton.step where undo ->> 'key' = the_key
        union all
        select ctid from sexton.step where undo ->> 'tenant' = the_tenant));
end $$;

-- Erases what it finds in one stretch of the table task, which has no index for this, from a seq on.
-- Exactly one of the_key and the_tenant is null. next_seq is 0 once the end of the table is reached.
create or replace function sexton.erase_data(the_key text, the_tenant text, from_seq bigint, who text, why text, out erased integer, out next_seq bigint)
language plpgsql as $$
declare
    stretch constant integer := 50000;
    most    constant integer := 2000;
    mark    constant text := (sexton.lineage_from(null, the_key, the_tenant))[1];
    seqs    bigint[];
    ids     text[];
begin
    if from_seq = 0 then
        perform sexton.record_operation('erase', case when the_key is null then 'tenant' else 'key' end, '{}', null, who, why);
        perform sexton.erase_incidents_and_schedules(the_key, the_tenant); -- so that they add no more tasks
    end if;
    next_seq := (select seq from sexton.task where seq >= from_seq order by seq offset stretch limit 1);
    seqs := array(
        select seq from sexton.task
        where seq >= from_seq and seq < coalesce(next_seq, 9223372036854775807) and (key = the_key or tenant = the_tenant or mark = any (lineage))
        order by seq limit most);
    -- After a find the next call starts at the same place, to catch the children and follow-ups that were being added meanwhile.
    next_seq := coalesce(seqs[1], next_seq, 0);

    seqs := seqs || sexton.unmarked_descendants(seqs, mark);
    ids := array(select id from sexton.task where seq = any (seqs));
    -- Without their steps and spawns, the tasks undo nothing and cancel no others as they end. The lock keeps out new ones.
    perform from sexton.running where seq = any (seqs) order by seq for update;
    delete from sexton.step where seq = any (seqs);
    delete from sexton.spawn where parent = any (seqs);
    perform sexton.cancel(seqs, '{pending,running}', 'canceled', null, null);
    erased := coalesce(cardinality(sexton.delete_tasks(seqs, '{done,failed,canceled}')), 0);

    -- This gives away nothing that the markers do not.
    perform sexton.record_operation('erase', 'task', array_agg(id), null, who, why) from sexton.task where id = any (ids) and payload is null having count(*) > 0;
    if erased > 0 or next_seq = 0 then
        delete from sexton.alert where key = the_key or mark = any (lineage) or task_id in (select unnest(ids));
    end if;
    if next_seq = 0 then
        perform sexton.erase_incidents_and_schedules(the_key, the_tenant);
        update sexton.operation set names = array_remove(names, the_key) where names @> array[the_key] and scope = 'incident';
        perform sexton.erase_undos(the_key, the_tenant);
        perform sexton.erase_claim_state(the_key, the_tenant);
    end if;
end $$;

-- How programs that were built for format 1 claim tasks.

create or replace function sexton.claim(the_worker text, the_token bigint, wants jsonb, room integer[])
returns table (
    lane integer, seq bigint, run_at timestamptz, wake timestamptz, id text, key text, payload bytea, meta jsonb,
    created_at timestamptz, max_attempts integer, max_crashes smallint, past jsonb
) language plpgsql as $$
begin
    return query
    select c.lane, c.seq, c.run_at, c.wake, c.id, c.key, c.payload, c.meta, c.created_at, c.max_attempts, c.max_crashes, c.extra
    from sexton.claim_tasks(the_worker, the_token, wants, room) c;
end $$;

create or replace function sexton.unpark(kinds text[]) returns boolean language plpgsql as $$
begin
    return sexton.unpark_freed(kinds, '-infinity');
end $$;

-- Entry points that only the code of format 1 calls.

create or replace function sexton.complete(seq bigint, token bigint, result bytea) returns boolean language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
begin
    perform sexton.before_commit();
    return sexton.succeed(array[seq], array[token], array[result]) is not null;
end $$;

create or replace function sexton.bury(the_worker text) returns void language plpgsql as $$
begin
    perform sexton.remove_worker(the_worker);
end $$;

create or replace function sexton.signal(word text) returns text language plpgsql as $$
begin
    return sexton.hint_word(word);
end $$;

-- How programs that were built for format 1 add tasks.

create or replace function sexton.enqueue(
    picks integer[], independent boolean, hopeful boolean,
    ids text[], payloads bytea[], keys text[], metas text[], run_ats timestamptz[], delays bigint[],
    shapes integer[], kinds text[], queues text[], priorities integer[], debounces boolean[],
    attempt_budgets integer[], crash_budgets integer[], retentions bigint[], keep_ids bigint[]
) returns integer[] language plpgsql as $$
begin
    return sexton.add_tasks(row(picks, ids, payloads, keys, null, null, metas, run_ats, delays, shapes, kinds, queues,
        priorities, debounces, attempt_budgets, crash_budgets, retentions, keep_ids)::sexton.new_tasks, independent, expect_new => hopeful);
end $$;

-- What the build of format 1 calls for incidents.

create or replace function sexton.open_incidents(the_watch text, keys text[], task_ids text[], payloads bytea[],
    the_budget integer, read_at timestamptz, reopen boolean, fence text, fence_token bigint
) returns integer[] language plpgsql as $$
begin
    return sexton.record_findings(the_watch, keys, task_ids, payloads, the_budget, read_at, 0, false, fence, fence_token, reopen, '', '', '', '');
end $$;

create or replace function sexton.step_incident(the_watch text, the_key text, the_seq bigint, the_token bigint, step text, message text)
returns text language plpgsql as $$
begin
    return (select verdict from sexton.step_incidents(array[the_watch], array[the_key], array[the_seq], array[the_token], array[step], array[message]));
end $$;

-- What one call leaves is for the next.
create or replace function sexton.review_incidents(the_watch text, forget timestamptz) returns timestamptz language plpgsql as $$
begin
    perform sexton.stamp_incident_ends(the_watch, '', 100000);
    perform sexton.forget_incidents(the_watch, forget, false, 100000);
    return clock_timestamp();
end $$;

-- Hints tell workers where to look, so that they need not wait for a poll.

-- Notes that a lane has gained rows from a position on, for announce to pass on. Rows that are already due are placed
-- at the transaction's start, so that Postgres folds equal notifications. Past some hundreds of lanes, one poll is cheaper.
create or replace function sexton.hint(kind text, queue text, rank smallint, due timestamptz) returns void language plpgsql as $$
declare
    is_due boolean := due <= clock_timestamp();
    hints  text := coalesce(current_setting('sexton_tx.hints', true), '');
begin
    if octet_length(hints) > 16000 then
        hints := set_config('sexton_tx.hints', e'poll\n' || regexp_replace(hints, e'[^\n]*\t[^\n]*\n', '', 'g'), true);
    elsif not starts_with(hints, e'poll\n') then
        hints := set_config('sexton_tx.hints', hints || format(e'%s\t%s\t%s\t%s\t%s\n',
            kind, queue, rank, sexton.unix_micros(case when is_due then least(due, now()) else due end), is_due), true);
    end if;
end $$;

-- Returns the transaction's hints, one to a line, and sends them on the channel if there is one.
-- The sender lets a process pass over the hints that it already has.
create or replace function sexton.announce(channel text, sender text) returns text language plpgsql as $$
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

-- Passes a word to announce, in place of a lane.
create or replace function sexton.hint_word(word text) returns text language sql
    return set_config('sexton_tx.hints', concat(current_setting('sexton_tx.hints', true), word, e'\n'), true);

-- The history of incidents, and what becomes of those that are over.

-- The watches that have a current incident, found with one probe for each.
create or replace view sexton.incident_watch as
with recursive watches(watch) as (
    (select watch from sexton.incident where watch >= '' order by watch limit 1)
    union all
    select (select watch from sexton.incident where watch > w.watch order by watch limit 1) from watches w where w.watch is not null
)
select watch from watches where watch is not null;

-- Returns a history with one more event. See store.IncidentEvent for Count, and store.Incident for the bound.
create or replace function sexton.add_incident_event(history sexton.incident_event[], type text, at timestamptz,
    task_id text, calls integer, error text default null, actor text default null, note text default null
) returns sexton.incident_event[] language plpgsql immutable as $$
declare
    size  integer := cardinality(history);
    last  sexton.incident_event := history[size];
    event sexton.incident_event := row(at, calls, 1, type, task_id, nullif(left(error, 1000), ''), nullif(actor, ''), nullif(note, ''));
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

-- Returns an incident as its task has left it, or null while that is pending or running. A task that was removed counts as done.
create or replace function sexton.after_its_task(incident sexton.incident) returns sexton.incident language plpgsql stable as $$
declare
    last record;
begin
    select e.* into last
    from sexton.task t
    left join lateral (select state, at, error, actor, note from sexton.event where seq = t.seq order by step desc limit 1) e on true
    where t.id = incident.task_id and t.payload is not null;
    if found and coalesce(last.state, 'pending') = 'pending' then
        return null;
    end if;
    if incident.status = 'open' then
        incident.status := case when last.state in ('failed', 'canceled') then 'halted' else 'compensated' end;
        incident.history := sexton.add_incident_event(incident.history, incident.status, coalesce(last.at, now()),
            incident.task_id, incident.calls, last.error, last.actor, last.note);
    end if;
    return incident;
end $$;

-- Makes past incidents of current ones that the caller has locked, with one more event if a type is given.
create or replace function sexton.retire_incidents(locked tid[], event_type text, who text, why text)
returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
begin
    with gone as (
        delete from sexton.incident i where ctid = any (locked)
        returning case when status = 'open' then coalesce(sexton.after_its_task(i), i) else i end as incident
    )
    insert into sexton.past_incident (over_at, opened_at, seen_at, ended_at, calls, budget, watch, key, status, task_id, payload,
        abandoned_at, recovered_at, recurrences, cause, history)
    select moment, opened_at, seen_at, coalesce(ended_at, moment), calls, budget, watch, key, status, task_id, payload,
        abandoned_at, recovered_at, recurrences, cause,
        case when event_type is null then history else sexton.add_incident_event(history, event_type, moment, task_id, calls, null, who, why) end
    from (select (incident).* from gone) g;
end $$;

-- Retires those of the incidents that still have the task given beside their key, if it has ended. It returns how many.
create or replace function sexton.clear_incidents(the_watch text, keys text[], task_ids text[], who text, why text)
returns integer language plpgsql as $$
declare
    locked  tid[] := sexton.lock_incidents(the_watch, keys);
    cleared text[];
    the_key text;
begin
    select array_agg(ctid), array_agg(key) into locked, cleared from sexton.incident i
    where ctid = any (locked) and task_id = task_ids[array_position(keys, key)] and (sexton.after_its_task(i)).key is not null;
    if cleared is null then
        return 0;
    end if;
    perform sexton.retire_incidents(locked, 'cleared', who, why);
    foreach the_key in array cleared loop -- a watch that was removed makes no more reviews
        delete from sexton.incident_to_review where watch = the_watch and key = the_key;
    end loop;
    perform sexton.record_operation('clear', 'incident', cleared, the_watch, who, why);
    return cardinality(cleared);
end $$;

-- Removes up to most of each sort of incident that has outlived store.IncidentRetention, and reports whether more may be left.
create or replace function sexton.prune_incidents(most integer) returns boolean language plpgsql as $$
declare
    cutoff    timestamptz := clock_timestamp() - interval '720 hours';
    past      integer;
    recovered integer;
begin
    delete from sexton.past_incident where ctid = any (array(
        select ctid from sexton.past_incident where over_at <= cutoff order by over_at limit most for update skip locked));
    get diagnostics past = row_count;
    delete from sexton.incident where ctid = any (array(
        select ctid from sexton.incident where recovered_at <= cutoff and ended_at is not null
        order by recovered_at limit most for update skip locked));
    get diagnostics recovered = row_count;
    return greatest(past, recovered) >= most;
end $$;

-- The part of an erasure that is about incidents and stored schedules. One of the key and the tenant is empty or null.
create or replace function sexton.erase_incidents_and_schedules(the_key text, the_tenant text) returns void language plpgsql as $$
declare
    the_watch text;
begin
    if the_key <> '' then
        for the_watch in select watch from sexton.incident_watch union select watch from sexton.past_incident where key = the_key loop
            delete from sexton.incident where watch = the_watch and key = the_key;
            delete from sexton.incident_to_review where watch = the_watch and key = the_key;
        end loop;
        delete from sexton.past_incident where key = the_key;
        delete from sexton.schedule where key = the_key;
    else
        delete from sexton.schedule where tenant = the_tenant;
    end if;
end $$;

-- Opening incidents, moving them on, and noting their ends. Each function locks
-- incidents in the order of their keys, so that calls which meet do not deadlock.

-- Locks the current incidents of these keys, and returns where their rows are. Later statements find them by that alone:
-- given the keys, a planner that takes the table for small would walk all of it, and compare each row with each key.
create or replace function sexton.lock_incidents(the_watch text, keys text[]) returns tid[] language plpgsql as $$
begin
    return array(
        select i.ctid from (select distinct k collate "C" as k from unnest(keys) k order by 1) sorted,
        lateral (select ctid from sexton.incident where watch = the_watch and key = sorted.k for update) i);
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
    locked    tid[];
    p         integer;
    opened    integer[]; -- these three hold positions too
    resumed   integer[];
    recurring integer[];
begin
    if not sexton.fenced(fence, fence_token) then
        return null;
    end if;

    -- While a backlog lasts, most rows are found again with their task still waiting. Those cost one read, and no write.
    select array_agg(n order by keys[n] collate "C"), array_agg(i.key) filter (where i.key is not null and (reopen or i.is_over))
    into positions, ended
    from generate_subscripts(keys, 1) n
    left join lateral (
        select key, seen_at, ended_at, ended_at <= read_at and (status = 'resolved' or recovered_at <= read_at) as is_over
        from sexton.incident where watch = the_watch and key = keys[n] limit 1) i on true
    where i.key is null or reopen or i.ended_at is not null or seen_within = 0 or i.seen_at <= moment - sexton.micros(seen_within)
       or (select true from sexton.incident_to_review where watch = the_watch and key = keys[n] limit 1);
    if positions is null then
        return '{}';
    end if;

    if ended is not null then
        locked := sexton.lock_incidents(the_watch, ended);
        select array_agg(ctid), array_agg(key) into locked, ended from sexton.incident i
        where ctid = any (locked) and case
            when if_task <> '' then task_id = if_task and (sexton.after_its_task(i)).status = if_status
            when reopen and (sexton.after_its_task(i)).key is not null then true
            else ended_at <= read_at and (status = 'resolved' or recovered_at <= read_at)
        end;
        perform sexton.retire_incidents(locked, null, null, null);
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

    foreach p in array coalesce(resumed, '{}') loop
        update sexton.incident set status = 'open', ended_at = null, task_id = task_ids[p], payload = payloads[p],
            history = sexton.add_incident_event(history, 'found_again', moment, task_ids[p], calls)
        where watch = the_watch and key = keys[p];
    end loop;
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

-- Carries out store.StepIncidentRequests that are in the order of their watches and keys, and returns a row for each. The verdict is
-- 'lost' if the hold is gone or the budget is spent, 'unknown' if the task is not the incident's, and otherwise 'ok', with the incident as it then is.
create or replace function sexton.step_incidents(watches text[], keys text[], seqs bigint[], tokens bigint[], steps text[], errors text[])
returns table (verdict text, incident sexton.incident) language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    -- The ID of each request's task, or null if its hold is gone. The lock keeps the hold until the commit.
    ids text[] := array(
        select (select (select id from sexton.task where seq = r.seq) from sexton.running r where seq = seqs[i] and token = tokens[i] for key share)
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

        update sexton.incident i set ended_at = null, status = coalesce(leads_to, status), calls = calls + spent,
            abandoned_at = case leads_to when 'abandoned' then moment end, cause = case leads_to when 'abandoned' then message end,
            history = case when event is null then history else sexton.add_incident_event(history, event, moment, task_id, calls + spent, message) end
        where watch = watches[p] and key = keys[p] and task_id = ids[p] and status <> 'abandoned' and calls + spent <= budget
        returning i.* into incident;

        if not found then -- an abandoned incident ignores all steps
            update sexton.incident i set ended_at = null where watch = watches[p] and key = keys[p] and task_id = ids[p] and status = 'abandoned'
            returning i.* into incident;
            if not found then
                verdict := case when ids[p] is null or exists (select from sexton.incident where watch = watches[p] and key = keys[p] and task_id = ids[p])
                    then 'lost' else 'unknown' end;
            end if;
        elsif leads_to = 'abandoned' then
            insert into sexton.alert (type, task_id, watch, key, error) values ('incident_abandoned', ids[p], watches[p], keys[p], message);
            insert into sexton.tally (n, kind, queue, was, state, reason) values (1, watches[p], '', '', '', 'abandoned');
        end if;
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
    keys   text[];
    notes  tid[];
    locked tid[];
begin
    select array_agg(key order by key),
        array_agg(ctid) filter (where not keep or (select true from sexton.incident where watch = the_watch and key = r.key) is null)
    into keys, notes
    from (select ctid, key, keep from sexton.incident_to_review where watch = the_watch and key > after order by key limit most) r;
    if keys is null then
        return null;
    end if;
    locked := sexton.lock_incidents(the_watch, keys);
    delete from sexton.incident_to_review where ctid = any (notes);
    update sexton.incident i set ended_at = clock_timestamp(), status = (ended).status, history = (ended).history
    from (select ctid, sexton.after_its_task(c) as ended from sexton.incident c where ctid = any (locked) and ended_at is null offset 0) e
    where i.ctid = e.ctid and (ended).key is not null;
    return case when cardinality(keys) = most then keys[most] end;
end $$;

-- The second half of a review, for up to most incidents. It reports whether more may be left. Locked ones wait for the next review.
create or replace function sexton.forget_incidents(the_watch text, forget timestamptz, keep_abandoned boolean, most integer)
returns boolean language plpgsql as $$
declare
    moment    timestamptz := clock_timestamp();
    kept      tid[];
    forgotten tid[];
begin
    select array_agg(ctid) filter (where keep), array_agg(ctid) filter (where not keep) into kept, forgotten
    from (
        select ctid, keep_abandoned and status = 'abandoned' as keep from sexton.incident i
        where watch || '' = the_watch and ended_at <= forget and recovered_at is null and seen_at < forget
          and (status = 'compensated' or (sexton.after_its_task(i)).key is not null) -- a task that is done cannot be retried
        limit most for update skip locked) recovered;
    if kept is null and forgotten is null then
        return false;
    end if;
    update sexton.incident set recovered_at = moment, history = sexton.add_incident_event(history, 'recovered', moment, task_id, calls)
    where ctid = any (kept);
    perform sexton.retire_incidents(forgotten, 'recovered', null, null);
    return cardinality(kept || forgotten) = most;
end $$;

-- Limits for each key. A task that its key has no room for is parked: it has no due, and so is in no lane. Every
-- function here runs under the kind's gate.
--
-- "parked between p and p ... order by parked, seq" is written so that only ready_by_key can serve it. With an
-- equality, the planner may walk the primary key, if its statistics date from when most tasks had the same key.

-- Sorts picked rows into those that their keys have room for, and the first blocked task of each other key. Earlier picks go first.
create or replace function sexton.check_keys(w sexton.want, picked tid[], out passed tid[], out blocked_keys text[], out blocked_from bigint[])
language plpgsql as $$
begin
    with judged as materialized (
        select row_id, p.key, p.seq, p.key is null or case
            when w.key_limit = 1 then
                (select true from sexton.running where kind = w.kind and key = p.key and number >= w.counted_from limit 1) is null
                and p.seq = least(
                    (select seq from sexton.ready where kind = w.kind and key = p.key and parked <= false order by parked, seq limit 1),
                    (select seq from sexton.ready where kind = w.kind and key = p.key and parked >= true order by parked, seq limit 1))
            else
                row_number() over (partition by p.key order by n) + (
                    select count(*) filter (where batch is null) + count(distinct batch) from sexton.running
                    where kind = w.kind and key = p.key and number >= w.counted_from) <= w.key_limit
            end as has_room
        from unnest(picked) with ordinality picks(row_id, n), lateral (select key, seq from sexton.ready where ctid = row_id offset 0) p
    )
    select array(select row_id from judged where has_room), array_agg(key), array_agg(seq)
    into passed, blocked_keys, blocked_from
    from (select key, min(seq) as seq from judged where not has_room group by key) b;
end $$;

-- Parks the due tasks of blocked keys, up to a bound, and reports whether that was all of them.
create or replace function sexton.park(the_kind text, keys text[], seqs bigint[], moment timestamptz) returns boolean language plpgsql as $$
declare
    most  constant integer := 4000;
    moved integer;
begin
    update sexton.ready set parked = true, due = null, due_since = coalesce(due_since, due)
    where ctid = any (array(
        select r.ctid from unnest(keys, seqs) b(key, seq), lateral (
            select ctid from sexton.ready
            where kind = the_kind and key = b.key and (parked, seq) >= (false, b.seq) and parked <= false
              and coalesce(due, moment) <= moment -- written so that it cannot pick the lane index
            order by parked, seq for update skip locked) r
        limit most));
    get diagnostics moved = row_count;
    return moved < most;
end $$;

-- Returns parked tasks to their lanes, as many as the keys in these rows of freed have room for.
-- Too many does no harm, as a claim parks them again.
--
-- Under a limit of 1 only a key's first task can run. Under any other, each line offers its own, highest rank first,
-- because any line may be paused, held or without a worker. Suspects, which may have to wait, use none of that offer.
-- A note need not have the limit of the next claim, so a key with nothing running always offers its first task too.
--
-- Thousands of tenants may share a key, so only a few of its lines offer at once. A new note says where to go on: with as
-- many for each freed slot, and with twice as many each time that the key is found to have room all the same.
--
-- No task stays parked for ever: a claim parks it, under the gate, behind a task whose freed
-- row has yet to commit, and that row is read here, under the gate, after the claim has committed.
create or replace function sexton.unpark_keys(the_kind text, notes sexton.freed[]) returns void language plpgsql as $$
declare
    few_lines constant integer := 8;
    offered   tid[];
    locked    tid[];
    restarts  sexton.freed[];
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
            lateral (select queue as last_line from sexton.ready where kind = the_kind and key = k.key and due is null order by queue desc limit 1) q,
            lateral (select count(*) filter (where batch is null) + count(distinct batch) as used from sexton.running
                     where kind = the_kind and key = k.key and last_line is not null) r
        where not in_order
    ), offers(key, room, lines_left, line, rank, room_left, row_ids) as (
        select key, room, lines, coalesce(below_line, last_line || e'\x01'), 0::smallint, 0::bigint, '{}'::tid[] -- just above the first line to offer
        from open_keys where room > 0
        union all
        select l.key, l.room, l.lines_left - (p.queue <> l.line)::integer, p.queue, p.rank,
            p.room - case when p.rank & 3 = 2 then 0 else cardinality(o.row_ids) end, o.row_ids
        from offers l, lateral (
            select queue, rank, case when queue = l.line then l.room_left else l.room end as room from sexton.ready
            where kind = the_kind and key = l.key and due is null
              and (queue, rank) < (l.line, case when l.room_left > 0 then l.rank else (-32768)::smallint end)
            order by queue desc, rank desc limit 1) p,
        lateral (select array(
            select ctid from sexton.ready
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
        insert into sexton.freed (key_limit, kind, keys, below_line, lines, start_over)
        select key_limit, the_kind, array[key], below_line, least(lines << has_room::integer, 4096), start_over from stopped where below_line is not null
    )
    select array(
            select p.ctid from (select key, freed from noted where in_order union all select key, 1 from open_keys where used = 0) k, lateral (
                select ctid from sexton.ready where kind = the_kind and key = k.key and parked >= true order by parked, seq limit k.freed) p
            union
            select unnest(row_ids) from offers),
        array(select row(key_limit, the_kind, array[key], null, null, null, null, null)::sexton.freed from stopped where below_line is null and start_over)
    into offered, restarts;
    if offered = '{}' and restarts = '{}' then
        return;
    end if;

    -- A host's transaction may be canceling one of them, and stay open for long. The notes then stay for another try.
    locked := array(select ctid from sexton.ready where ctid = any (offered) for update skip locked);
    if cardinality(locked) < cardinality(offered) then
        insert into sexton.freed (key_limit, kind, keys)
        select distinct f.key_limit, the_kind, array[key] from unnest(notes) f, unnest(f.keys) key
        where key not in (select r.key from sexton.ready r where r.ctid = any (locked))
           or key in (select r.key from sexton.ready r where r.ctid = any (offered) and r.ctid <> all (locked));
    end if;
    perform sexton.return_to_lanes(locked);
    if restarts <> '{}' then
        perform sexton.unpark_keys(the_kind, restarts);
    end if;
end $$;

-- Lanes, and the lines within them.
--
-- A lane is the pending tasks of one kind, queue and rank. Each tenant has a line of its own in the lane,
-- and so have the tasks without a tenant. ready.queue names the line, so that one index serves them all.

-- What ready.queue holds for a task. No name contains a tab.
create or replace function sexton.line(queue text, tenant text) returns text language sql immutable
    return case when tenant <> '' then queue || e'\t' || tenant else queue end;

-- The queue that a value of ready.queue belongs to.
create or replace function sexton.queue_of(line text) returns text language sql immutable
    return split_part(line, e'\t', 1);

-- The tenant that a value of ready.queue belongs to, or the empty string.
create or replace function sexton.tenant_of(line text) returns text language sql immutable
    return split_part(line, e'\t', 2);

-- Returns where each lane of these kinds and queues starts: at its first task without a tenant, or at the first turn of a
-- tenant. It costs a probe for each lane that has any, and two for each kind. This is the only search from the head of the
-- indexes, where the entries of claimed rows pile up while any long transaction is open.
create or replace function sexton.heads(kinds text[], queues text[])
returns table (kind text, queue text, rank smallint, due timestamptz, seq bigint) language plpgsql as $$
declare
    first_queue text collate "C" := (select min(q collate "C") from unnest(queues) q);
    last_queue  text collate "C" := (select max(q collate "C") from unnest(queues) q);
begin
    return query
    with recursive tasks(kind, queue, rank, due, seq) as (
        select k collate "C", first_queue, (-32768)::smallint, null::timestamptz, null::bigint from unnest(kinds) k
        union all
        select h.kind, n.* from tasks h, lateral (
            select r.queue, r.rank, r.due, r.seq from sexton.ready r
            where r.kind = h.kind and r.queue <= last_queue and r.due is not null
              -- A line feed sorts after the lines of all the queue's tenants, and before any other queue.
              and (r.queue, r.rank) > (case when h.queue = any (queues) then h.queue else sexton.queue_of(h.queue) || e'\n' end, h.rank)
            order by r.queue, r.rank, r.due, r.seq limit 1) n
    ), turns(kind, queue, rank, due) as (
        select k collate "C", first_queue, (-32768)::smallint, null::timestamptz from unnest(kinds) k
        union all
        select h.kind, n.* from turns h, lateral (
            select t.queue, t.rank, t.due from sexton.turn t
            where t.kind = h.kind and t.queue <= last_queue and (t.queue, t.rank) > (h.queue, h.rank) and t.tenant <> ''
            order by t.queue, t.rank, t.due limit 1) n
    )
    select distinct on (h.kind, h.queue, h.rank) h.kind::text, h.queue::text, h.rank, h.due, h.seq
    from (select * from tasks union all select *, 0 from turns) h
    where h.queue = any (queues) and h.due < 'infinity'
    order by h.kind, h.queue, h.rank, h.due, h.seq;
end $$;

-- A from_seq that lies before every task, and is random. Lines that come due together, and compete for
-- a key, then take their turns in an order that favors none of them.
create or replace function sexton.random_start() returns bigint language sql
    return -(random() * 1e9)::bigint;

-- Makes tasks that were set aside due, and tells claims of them. The caller has locked their rows.
create or replace function sexton.return_to_lanes(row_ids tid[]) returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    lane   record;
begin
    for lane in
        with returned as (
            update sexton.ready set parked = false, due = moment where ctid = any (row_ids) returning kind, queue, rank
        ), turns as (
            insert into sexton.turn (due, from_due, from_seq, rank, kind, queue, tenant)
            select moment, moment, sexton.random_start(), rank, kind, sexton.queue_of(queue), sexton.tenant_of(queue)
            from returned where sexton.tenant_of(queue) <> '' group by kind, returned.queue, rank
        )
        select distinct kind, sexton.queue_of(queue) as queue, rank from returned
    loop
        perform sexton.hint(lane.kind, lane.queue, lane.rank, moment);
    end loop;
end $$;

-- What Stats needs to know of lanes.

-- Returns the places in ready_by_lane where the tasks of a kind and queue stand, other than the parked ones: a line for each
-- rank of the tasks without a tenant, and one for each rank and tenant. held says that the tenant's limit or rate holds the line.
create or replace function sexton.lines(the_kind text, the_queue text, only_due boolean)
returns table (line text, rank smallint, held boolean) language sql stable as $$
    with recursive ranks(rank) as (
        select (-32768)::smallint
        union all
        select (select min(r.rank) from sexton.ready r where r.kind = the_kind and r.queue = the_queue and r.rank > ranks.rank and r.due is not null)
        from ranks where rank is not null
    )
    select the_queue, rank, false from ranks where rank > -32768
    union all
    select sexton.line(the_queue, tenant), rank, bool_or(held is not null and due > now())
    from (select * from sexton.turn
          where kind = the_kind and queue = the_queue and tenant <> '' and (not only_due or due <= now() or held is not null)
          order by rank, due limit 100000) turns
    group by tenant, rank
$$;

-- The limits of a kind. A claim checks and uses them under the kind's gate, an advisory lock. It never
-- waits for the gate, which a frozen worker could be holding.

create or replace function sexton.take_gate(kind text) returns boolean language sql
    return pg_try_advisory_xact_lock(sexton.lock_key('gate', kind));

-- When a stored bucket is full under a rate that may not be the one it was stored under. It lacks as many tokens as it did.
create or replace function sexton.bucket_full_at(full_at timestamptz, taken_at timestamptz, stored_pace bigint, pace bigint, burst integer)
returns timestamptz language sql stable
    return taken_at + sexton.micros(least(burst * pace, extract(epoch from full_at - taken_at) * 1000000 * pace / coalesce(stored_pace, pace))::bigint);

-- How many tokens a bucket holds. full_at is null or past if it is full.
create or replace function sexton.bucket_tokens(full_at timestamptz, pace bigint, burst integer, moment timestamptz) returns integer language sql stable
    return greatest(0, burst - ceil(extract(epoch from greatest(full_at, moment) - moment) * 1000000 / pace));

-- Returns how many of the wanted tasks the pauses and the kind's limits allow, and when to ask again once those are taken.
-- at_limit says that only the end of a running task can allow more. If it has taken the gate, it returns a number for the claim.
create or replace function sexton.allowance(w sexton.want, wanted integer, moment timestamptz,
    out allowed integer, out again timestamptz, out at_limit boolean, out number bigint, out counted_from bigint
) language plpgsql as $$
declare
    free    integer;
    is_full timestamptz;
begin
    allowed := 0;
    select max(coalesce(until, 'infinity')) into again from sexton.pause
    where (scope = 'queue' and name = w.queue or scope in ('kind', 'snooze') and name = w.kind) and coalesce(until > moment, true);
    if again is not null then
        return;
    end if;
    if coalesce(w.global_limit, w.key_limit, w.pace, w.tenant_limit, w.tenant_pace, w.batch_size) is not null then
        if not sexton.take_gate(w.kind) then
            again := moment + interval '5 ms';
            return;
        end if;
        number := nextval('sexton.claim_number');
    end if;
    allowed := wanted;
    again := moment;

    if coalesce(w.key_limit, w.tenant_limit, w.tenant_pace, w.batch_size) is not null then
        insert into sexton.held_under
        values (w.kind, coalesce(w.key_limit, 0), coalesce(w.tenant_limit, 0), coalesce(w.tenant_pace, 0), coalesce(w.tenant_burst, 0),
            coalesce(w.batch_size, 0), coalesce(w.batch_wait, 0))
        on conflict do nothing;
    end if;
    if w.counted_from < number then
        counted_from := w.counted_from;
    elsif coalesce(w.global_limit, w.key_limit, w.tenant_limit) is not null then
        counted_from := least(number,
            (select min(r.number) from sexton.running r where kind = w.kind and counted),
            (select min(r.number) from sexton.running r where kind = w.kind and key is not null),
            (select min(r.number) from sexton.running r where kind = w.kind and counted_tenant is not null));
    end if;

    if w.pace is not null then
        is_full := greatest(moment, (
            select sexton.bucket_full_at(full_at, taken_at, pace, w.pace, w.burst) from sexton.bucket
            where kind = w.kind order by taken_at desc limit 1));
        free := sexton.bucket_tokens(is_full, w.pace, w.burst, moment);
        if free <= allowed then
            allowed := free;
            again := is_full + sexton.micros((free + 1 - w.burst) * w.pace);
        end if;
    end if;
    if w.global_limit is not null then
        free := greatest(0, w.global_limit - (
            select count(*) filter (where batch is null) + count(distinct batch) from sexton.running r
            where kind = w.kind and counted and r.number >= counted_from));
        if free <= allowed then
            allowed := free;
            again := 'infinity';
            at_limit := true;
        end if;
    end if;
end $$;

-- Takes tokens from the kind's bucket.
create or replace function sexton.take_tokens(w sexton.want, tokens integer, moment timestamptz) returns void language plpgsql as $$
declare
    is_full timestamptz;
begin
    delete from sexton.bucket where ctid = (select ctid from sexton.bucket where kind = w.kind order by taken_at desc limit 1)
    returning sexton.bucket_full_at(full_at, taken_at, pace, w.pace, w.burst) into is_full;
    insert into sexton.bucket (kind, full_at, taken_at, pace) values (w.kind, greatest(is_full, moment) + sexton.micros(tokens * w.pace), moment, w.pace);
end $$;

-- Reads the notes that were left in freed since a time, and brings back the tasks and the tenants that
-- waited for those slots. It reports whether it got every gate that it needed.
create or replace function sexton.unpark_freed(kinds text[], since timestamptz) returns boolean language plpgsql as $$
declare
    the_kind text;
    notes    sexton.freed[];
    tenants  text[];
    all_open boolean := true;
begin
    foreach the_kind in array array(
        select k from unnest(kinds) k where (select true from sexton.freed where kind = k and at >= since order by at desc limit 1))
    loop
        if not sexton.take_gate(the_kind) then
            all_open := false;
            continue;
        end if;
        with gone as (delete from sexton.freed f where kind = the_kind and at >= since returning f as note, tenant)
        select array_agg(note) filter (where tenant is null), array_agg(tenant) filter (where tenant is not null) into notes, tenants from gone;
        if notes is not null then
            perform sexton.unpark_keys(the_kind, notes);
        end if;
        if tenants is not null then
            perform sexton.release_turns(array(
                select t.ctid from (select distinct unnest(tenants)) f(tenant), lateral (
                    select ctid from sexton.turn where kind = the_kind and tenant between f.tenant and f.tenant and due = 'infinity'
                    order by tenant for update skip locked) t));
        end if;
    end loop;
    return all_open;
end $$;

-- Does that for every kind and every note.
create or replace function sexton.unpark_all() returns void language plpgsql as $$
begin
    perform sexton.unpark_freed(array(
        with recursive kinds(kind) as (
            select min(kind) from sexton.freed
            union all
            select (select min(f.kind) from sexton.freed f where f.kind > k.kind) from kinds k where k.kind is not null
        )
        select kind from kinds where kind is not null), '-infinity');
end $$;

-- Brings back what was set aside under the limits in old, for a worker that has looser ones, with this limit for each key and this
-- wait for a batch. Claims set aside again what they must. It reports whether it is done, or needs another call.
create or replace function sexton.release_held(old sexton.held_under, new_key_limit integer, new_batch_wait bigint) returns boolean language plpgsql as $$
declare
    most    constant integer := 10000;
    moment  timestamptz := clock_timestamp();
    parked  tid[] := '{}';
    put_off tid[] := '{}';
begin
    if not sexton.take_gate(old.kind) then
        return false;
    end if;
    if old.key_limit > 0 and new_key_limit = 0 then
        parked := array(select ctid from sexton.ready where kind = old.kind and due is null order by key limit most for update skip locked);
    elsif old.key_limit > 0 and new_key_limit > old.key_limit then
        insert into sexton.freed (key_limit, kind, keys)
        with recursive keys(key) as (
            select min(key) from sexton.ready where kind = old.kind and due is null
            union all
            select (select min(key) from sexton.ready where kind = old.kind and due is null and key > p.key) from keys p where p.key is not null
        )
        select new_key_limit, old.kind, array_agg(key) from keys where key is not null having count(*) > 0;
    end if;
    if old.batch_wait > 0 then
        put_off := array(
            select ctid from sexton.ready where kind = old.kind and due > moment and due - sexton.micros(old.batch_wait) = due_since
            limit most for update skip locked);
    end if;
    perform sexton.return_to_lanes(parked || put_off),
        sexton.release_turns(array(select ctid from sexton.turn where kind = old.kind and held is not null for update skip locked));

    -- Under the same wait, another call would meet the tasks that claims have put off again. The rest start when their wait ends.
    if cardinality(parked) = most or cardinality(put_off) = most and new_batch_wait <> old.batch_wait then
        return false;
    end if;
    delete from sexton.held_under h where kind = old.kind and h = old;
    return true;
end $$;

-- Removes up to a number of the rows that claims no longer need, and reports whether more may be left.
create or replace function sexton.prune_claim_state(most integer) returns boolean language plpgsql as $$
declare
    moment  timestamptz := clock_timestamp();
    buckets integer;
begin
    delete from sexton.tenant_bucket where ctid = any (array(
        select ctid from sexton.tenant_bucket where full_at <= moment order by full_at limit most for update skip locked));
    get diagnostics buckets = row_count;
    return greatest(buckets, sexton.prune_debounced(most, moment)) >= most;
end $$;

-- Removes a key or a tenant from what claims keep, once its tasks are gone. The other is null.
-- Unlike a claim, it waits for the gates, since the notes in freed hold keys and tenants.
create or replace function sexton.erase_claim_state(the_key text, the_tenant text) returns void language plpgsql as $$
declare
    kinds text[] := array(
        select distinct kind from sexton.freed
        where the_key = any (keys) or the_tenant in (tenant, nullif(sexton.tenant_of(below_line), '')) order by 1);
begin
    perform pg_advisory_xact_lock(sexton.lock_key('gate', kind)) from unnest(kinds) kind;
    update sexton.freed set below_line = null where kind = any (kinds) and below_line is not null;
    perform sexton.unpark_freed(kinds, '-infinity');
    delete from sexton.tenant_bucket where tenant = the_tenant;
    -- A task that was enqueued meanwhile keeps its turn.
    delete from sexton.turn t where tenant = the_tenant and not exists (
        select from sexton.ready where kind = t.kind and queue = sexton.line(t.queue, t.tenant) and rank = t.rank and due is not null offset 0);
end $$;

-- The trace that a lost worker leaves.

-- A worker is lost if recovery ends it, or if it leaves with tasks running. Its row
-- is soon removed, so a copy is kept, with the tasks that it had at this moment.
create or replace function sexton.worker_ended() returns trigger language plpgsql as $$
declare
    left_behind constant jsonb := (
        select jsonb_agg(jsonb_build_object('Kind', kind, 'Queue', queue, 'Running', n, 'Batches', batches) order by kind, queue)
        from (select kind, queue, count(*) as n, count(distinct batch) as batches
              from sexton.running where worker = new.id group by kind, queue) loads);
begin
    -- Leaving moves seen_at back to end the lease, and recovery does not touch it.
    if left_behind is not null or new.seen_at = old.seen_at and old.doubted_at is not null then
        insert into sexton.lost_worker (id, lease, started_at, seen_at, kinds, terms, load)
        values (new.id, new.lease, new.started_at, new.seen_at, new.kinds, new.terms, left_behind) on conflict do nothing;
        delete from sexton.lost_worker where id = any (array(
            select id from sexton.lost_worker where id = any (array(select id from sexton.lost_worker order by seen_at desc, id offset 100))
            for update skip locked));
    end if;
    return null;
end $$;
create or replace trigger worker_ended after update of ended on sexton.worker
    for each row when (new.ended and not old.ended) execute function sexton.worker_ended();

-- What every change of a task's state brings with it.

create or replace function sexton.legal(was sexton.state, state sexton.state, reason sexton.reason) returns boolean language plpgsql immutable as $$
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

create or replace function sexton.event_changed() returns trigger language plpgsql as $$
begin
    raise 'history cannot be rewritten' using errcode = 'check_violation';
end $$;
create or replace trigger event_changed before update of seq, step, at, was, state, reason, attempt on sexton.event
    for each statement execute function sexton.event_changed();

-- Reports whether a task is pending or running.
create or replace function sexton.is_open(the_seq bigint) returns boolean language plpgsql stable as $$
begin
    return exists (select from sexton.running where seq = the_seq) or exists (select from sexton.ready where seq = the_seq);
end $$;

-- Gives ready rows to tasks whose latest event has just made them pending.
create or replace function sexton.make_ready(seqs bigint[]) returns void language plpgsql as $$
begin
    insert into sexton.ready (seq, due, retention, step, rank, debounce, kind, queue, key, attempt, failures, crashes, unknown, spawn, waiting, bytes)
    select t.seq,
        -- Only a snooze that keeps its place is due earlier than now.
        case when e.reason = 'snoozed' then e.run_at else greatest(e.at, e.run_at) end,
        t.retention, e.step + 1,
        4 * t.priority + case
            when e.crashes > 0 and e.crashes >= least(3, t.max_crashes - 1) then 2 -- a suspect, as in store.Task.Suspect
            when e.reason in ('interrupted', 'unseen', 'worker_lost') then 1
            else 0
        end,
        t.debounce, t.kind, sexton.line(t.queue, t.tenant), t.key, e.attempt, e.failures, e.crashes, e.unknown,
        t.spawn, nullif(e.reason = 'waiting', false),
        octet_length(t.payload) + coalesce(pg_column_size(t.meta), 0) + coalesce(octet_length(e.error), 0)
            + coalesce((select octet_length(checkpoint) from sexton.progress where seq = t.seq), 0)
    from sexton.task t, lateral (select * from sexton.event where seq = t.seq order by step desc limit 1) e
    where t.seq = any (seqs);
end $$;

-- The one hook for every change of state other than an enqueue or a claim. Its caller has removed the tasks' ready or
-- running rows and written their events. The tasks of one call are alike in all that is not an array.
--
-- For tasks that end done it only appends rows, so it cannot conflict with anything in a host's transaction.
-- A caller passes the tasks that become pending first, so that a parent's failure finds all of its open children.
create or replace function sexton.record_moves(
    seqs bigint[], kind text, queue text, was sexton.state, state sexton.state, reason sexton.reason, moment timestamptz,
    spawns bigint[],                -- of those that are children or undos
    retention bigint default null,
    keys text[] default null,       -- that they have let go of
    key_limit integer default null, -- as in the table freed
    waited bigint default 0,        -- how many of them came from a wait
    lag interval default null,      -- the longest that one had been due when it was claimed
    tokens bigint[] default null,   -- of attempts that were canceled, beside seqs
    follow_up boolean default false,
    tenants text[] default null     -- whose limit they counted against
) returns void language plpgsql as $$
declare
    ignored text;
begin
    insert into sexton.tally (at, n, lag, kind, queue, was, state, reason)
    values (moment, cardinality(seqs), extract(epoch from lag) * 1000000, kind, queue, was, state, reason);
    if waited > 0 then
        insert into sexton.tally (at, n, kind, queue, was, state, reason) values (moment, waited, kind, queue, 'waiting', '', '');
    end if;
    if retention is not null and state in ('done', 'canceled') then
        insert into sexton.expiry (at, seqs) values (moment + sexton.micros(retention), seqs);
    end if;
    if keys is not null then
        insert into sexton.freed (key_limit, kind, keys) values (key_limit, kind, keys);
        if state <> 'pending' and starts_with(kind, 'sexton:watch:') then
            ignored := sexton.note_incident_ends(kind, keys);
        end if;
    end if;
    if tenants is not null then
        insert into sexton.freed (kind, keys, tenant) select kind, '{}', t from unnest(tenants) t;
    end if;
    if spawns is not null and (state <> 'pending' or reason = 'retried') then
        insert into sexton.child_note (spawn, n, state)
        select s, case when reason = 'retried' then -count(*) else count(*) end, case when reason = 'retried' then was else state end
        from unnest(spawns) s group by s;
        ignored := sexton.hint_word('notes');
    end if;

    if state = 'pending' then
        ignored := sexton.make_ready(seqs);
        if reason = 'waiting' then
            ignored := sexton.note_waits(seqs);
        elsif reason = 'interrupted' then
            ignored := sexton.alert_interruptions(seqs);
        end if;
    elsif state <> 'done' then
        if state = 'failed' then
            ignored := sexton.record_failures(seqs, follow_up);
        end if;
        ignored := sexton.begin_undoing(seqs, tokens);
        if reason <> 'parent_ended' then -- cancel_children goes down by itself, so that a deep tree needs no deep stack
            ignored := sexton.cancel_children(seqs);
        end if;
    end if;
end $$;

-- The lineage of whatever comes from a task: the task's own lineage, key and tenant.
create or replace function sexton.lineage_from(lineage text[], key text, tenant text) returns text[] language plpgsql immutable as $$
begin
    return (select array_agg(distinct mark) from unnest(lineage || array['key:' || key, 'tenant:' || tenant]) mark where mark is not null);
end $$;

-- Raises the alerts for tasks that have just failed, and enqueues their follow-ups if asked to.
create or replace function sexton.record_failures(seqs bigint[], follow_up boolean) returns void language plpgsql as $$
declare
    batch record;
begin
    for batch in
        with failed as (
            select t.*, e.attempt, coalesce(e.error, '') as error, sexton.lineage_from(t.lineage, t.key, t.tenant) as handed_down
            from sexton.task t, lateral (select * from sexton.event where seq = t.seq order by step desc limit 1) e
            where t.seq = any (seqs)
            order by t.seq
        ), alerted as (
            insert into sexton.alert (type, kind, task_id, error, lineage)
            select 'task_failed', kind, id, left(error, 1000), handed_down from failed
        )
        select handed_down, array_agg(sexton.describe_task(
            format('sexton:failed:%s:%s', seq, attempt), kind || ':failed', queue, payload, retention, 0, tenant => tenant, priority => priority,
            meta => coalesce(meta, '{}') || jsonb_build_object('sexton:failed:id', id, 'sexton:failed:error', error))) as tasks
        from failed where follow_up group by handed_down
    loop
        perform sexton.add_tasks(sexton.pack_tasks(batch.tasks), the_lineage => batch.handed_down);
    end loop;
end $$;

-- Raises an alert for tasks that lapsed leases keep interrupting. See store.LeaseLapsedError.
create or replace function sexton.alert_interruptions(seqs bigint[]) returns void language plpgsql as $$
begin
    insert into sexton.alert (type, kind, task_id, error, lineage)
    select 'task_interrupted', t.kind, t.id, left(e.error, 1000), sexton.lineage_from(t.lineage, t.key, t.tenant)
    from sexton.task t, lateral (select error from sexton.event where seq = t.seq order by step desc limit 1) e
    where t.seq = any (seqs) and case when e.error is not null then
        (select count(*) % 100 = 3 from sexton.event where seq = t.seq and reason = 'interrupted' and error is not null) end;
end $$;

-- The record of what operators did.

-- Stores an operation in the transaction that carries it out. An empty text is stored as null.
create or replace function sexton.record_operation(action text, scope text, names text[], detail text, actor text, note text)
returns void language plpgsql as $$
begin
    insert into sexton.operation (action, scope, names, detail, actor, note)
    values (action, scope, array(select n from unnest(names) n order by n collate "C"), nullif(detail, ''), nullif(actor, ''), nullif(note, ''));
end $$;

-- Removing what has outlived its retention.

-- Removes tasks that have ended, with all that is theirs, and leaves the markers of those that keep their ID.
-- The caller has locked their rows, which keeps a retry from reviving one meanwhile.
create or replace function sexton.remove_tasks(seqs bigint[]) returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
begin
    insert into sexton.tally (n, kind, queue, was, state, reason)
    select count(*), t.kind, t.queue, e.state, '', ''
    from sexton.task t, lateral (select state from sexton.event where seq = t.seq order by step desc limit 1) e
    where t.seq = any (seqs) group by t.kind, t.queue, e.state;

    -- The children of a task that was undone must not become retryable for its going.
    update sexton.task set spawn = 0 where seq = any (array(
        select c.seq from (select * from sexton.spawn where parent = any (seqs) and not is_undo and sexton.is_undone(parent) offset 0) s,
            lateral (select seq from sexton.task where seq between s.first_seq and s.last_seq and spawn = s.number offset 0) c));

    delete from sexton.event where seq = any (seqs);
    delete from sexton.progress where seq = any (seqs);
    delete from sexton.step where seq = any (seqs);
    delete from sexton.task_signal where seq = any (seqs);
    delete from sexton.spawn where parent = any (seqs);
    delete from sexton.undoing where seq = any (seqs);
    delete from sexton.task where seq = any (seqs) and keep_id = 0;
    update sexton.task set digest = sexton.fingerprint(payload), forget_at = moment + sexton.micros(keep_id),
        seq = null, created_at = null, run_at = null, retention = null, keep_id = null, max_attempts = null,
        max_crashes = null, priority = null, debounce = null, queue = null, key = null, payload = null, meta = null,
        tenant = null, parent = null, spawn = null, lineage = null
    where seq = any (seqs);
end $$;

-- Removes those of the tasks that have ended in one of the states given, and returns them.
create or replace function sexton.delete_tasks(seqs bigint[], states sexton.state[]) returns bigint[] language plpgsql as $$
begin
    seqs := array(select seq from sexton.task where seq = any (seqs) order by seq for update);
    seqs := array(
        select s from unnest(seqs) s
        where (select state from sexton.event where seq = s order by step desc limit 1) = any (array_remove(states, 'pending'))
          and not sexton.has_work_left(s));
    perform sexton.remove_tasks(seqs);
    return seqs;
end $$;

-- Removes those of the tasks whose retention has passed. It returns how many it put back to be tried by the very next pass.
--
-- A task that a workflow still needs is tried by each pass for a minute, and after that ever more rarely, down to once an hour.
create or replace function sexton.expire_tasks(seqs bigint[]) returns integer language plpgsql as $$
declare
    moment   timestamptz := clock_timestamp();
    locked   bigint[] := array(select seq from sexton.task where seq = any (seqs) for update skip locked);
    expired  bigint[];
    put_back integer;
begin
    with ended as materialized (
        select t.seq, t.spawn, e.at + sexton.micros(t.retention) as expires_at
        from sexton.task t, lateral (select state, at from sexton.event where seq = t.seq order by step desc limit 1) e
        where t.seq = any (seqs) and e.state in ('done', 'canceled') and t.retention is not null
    ), judged as materialized (
        select seq, case
            -- It was retried and has ended again, or the clock went back.
            when expires_at > moment then expires_at
            when seq not in (select unnest(locked)) then moment
            when sexton.has_work_left(seq) or spawn is not null and sexton.may_run_again((select parent from sexton.spawn where number = e.spawn))
                then moment + least(date_trunc('minute', moment - expires_at), '1 hour')
        end as again
        from ended e
    ), put_off as (
        insert into sexton.expiry (at, seqs) select again, array_agg(seq) from judged where again is not null group by again
    )
    select array_agg(seq) filter (where again is null), count(*) filter (where again = moment) into expired, put_back from judged;
    perform sexton.remove_tasks(expired);
    return put_back;
end $$;

-- What the attempts in some tallies add to the series.
create or replace view sexton.tally_point as
select ctid as row_id, date_bin('10 s', at, 'epoch') as at,
    case when state = 'done' then n else 0 end as done,
    case when state = 'failed' then n else 0 end as failed,
    case when state = 'pending' and reason in ('error', 'panic', 'timeout', 'worker_lost') then n else 0 end as retried,
    lag
from sexton.tally where was = 'running';

-- Folds tallies into total and point, and reports whether more are left.
create or replace function sexton.fold_tallies() returns boolean language plpgsql as $$
declare
    most constant integer := 20000;
    rows tid[];
begin
    if not pg_try_advisory_xact_lock(sexton.lock_key('fold', '')) then
        return false;
    end if;
    rows := array(select ctid from sexton.tally limit most);
    insert into sexton.point as p
    select at, sum(done), sum(failed), sum(retried), max(lag) from sexton.tally_point where row_id = any (rows) group by at
    on conflict (at) do update set done = p.done + excluded.done, failed = p.failed + excluded.failed,
        retried = p.retried + excluded.retried, lag = greatest(p.lag, excluded.lag);
    with gone as (delete from sexton.tally where ctid = any (rows) returning *)
    insert into sexton.total as t (n, last_at, kind, queue, was, state, reason)
    select sum(n), max(at), kind, queue, was, state, reason from gone group by kind, queue, was, state, reason
    on conflict (kind, queue, was, state, reason) do update set n = t.n + excluded.n, last_at = greatest(t.last_at, excluded.last_at);

    delete from sexton.point where at < clock_timestamp() - interval '24 hours';
    return cardinality(rows) = most;
end $$;

-- Locked rows are skipped, so that any number of processes can prune at once. Only the deletes of alerts and operations may wait.
create or replace function sexton.prune(most integer) returns boolean language plpgsql as $$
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
    for batch in select ctid, e.at, e.seqs from sexton.expiry e where at <= moment order by at for update skip locked loop
        batches := batches || batch.ctid;
        seqs := seqs || batch.seqs;
        exit when cardinality(seqs) >= most;
    end loop;
    if cardinality(seqs) > 0 then
        delete from sexton.expiry where ctid = any (batches);
        if cardinality(seqs) > 2 * most then
            insert into sexton.expiry (at, seqs) values (batch.at, seqs[most + 1:]);
            seqs := seqs[:most];
        end if;
        tasks := cardinality(seqs) - sexton.expire_tasks(seqs);
    end if;

    delete from sexton.task where ctid = any (array(
        select ctid from sexton.task where forget_at <= moment order by forget_at limit most for update skip locked));
    get diagnostics markers = row_count;
    delete from sexton.alert where ctid = any (array(
        select ctid from (select ctid, at from sexton.alert order by id limit most) a where at < moment - interval '168 hours'));
    get diagnostics alerts = row_count;
    delete from sexton.cursor where ctid = any (array(
        select ctid from sexton.cursor where expires_at <= moment limit most for update skip locked));
    get diagnostics cursors = row_count;
    delete from sexton.lease where ctid = any (array(
        select ctid from sexton.lease where expires_at <= moment - interval '24 hours' limit most for update skip locked));
    get diagnostics leases = row_count;
    delete from sexton.operation where ctid = any (array(
        select ctid from (select ctid, at from sexton.operation order by seq limit most) o where at < moment - interval '2160 hours'));
    get diagnostics actions = row_count;
    delete from sexton.pause where ctid = any (array(
        select ctid from sexton.pause where until <= moment for update skip locked));

    -- An array, because OR would skip the later calls.
    return true = any (array[sexton.prune_claim_state(most), sexton.prune_incidents(most), sexton.fold_tallies(),
        greatest(tasks, markers, alerts, cursors, leases, actions) >= most]);
end $$;

-- The functions that other languages and triggers call. They keep their arguments from release to release: see docs/sql.md.
--
-- They check what the Go calls check, with the bounds of internal/limit, since nothing below them does. They run with
-- their owner's rights, so that a caller needs none on any table, and therefore only for the roles that are granted them.

create or replace function sexton.require(holds boolean, complaint text) returns void language plpgsql as $$
begin
    if holds is not true then
        raise 'sexton: %', complaint using errcode = 'invalid_parameter_value';
    end if;
end $$;

-- Checks an ID or a key. Null passes, and stands for none.
create or replace function sexton.check_id(what text, value text, most integer default 1024) returns void language plpgsql as $$
begin
    if value = '' or octet_length(value) > most then
        perform sexton.require(value <> '', what || ' is empty'),
            sexton.require(false, format('%s is %s bytes long, and the limit is %s', what, octet_length(value), most));
    end if;
end $$;

-- Checks a name, which unlike an ID is one line of text.
create or replace function sexton.check_name(what text, value text) returns void language plpgsql as $$
begin
    perform sexton.check_id(what, value, 200),
        sexton.require(value is null or value !~ e'[\\u0001-\\u001f\\u007f-\\u009f]', what || ' contains a control character');
end $$;

create or replace function sexton.check_unreserved(what text, value text) returns void language sql
    return sexton.require(starts_with(value, 'sexton:') is not true, what || ' starts with "sexton:", which is reserved');

-- Returns the bytes that are stored for a JSON value.
create or replace function sexton.checked_json(what text, value jsonb, most integer) returns bytea language plpgsql as $$
declare
    bytes bytea := convert_to(value::text, 'UTF8');
begin
    perform sexton.require(value is not null, what || ' is an SQL null, and must be JSON'),
        sexton.require(octet_length(bytes) <= most, format(
            '%s is %s bytes of JSON, and the limit is %s: store the data elsewhere and pass its address', what, octet_length(bytes), most));
    return bytes;
end $$;

create or replace function sexton.check_meta(meta jsonb) returns void language plpgsql as $$
begin
    perform sexton.require(jsonb_typeof(meta) = 'object', 'meta must be a JSON object');
    perform sexton.check_name('a key of meta', key), sexton.check_unreserved('a key of meta', key),
        sexton.require(jsonb_typeof(value) = 'string', format('the value of "%s" in meta must be a JSON string', key))
    from jsonb_each(meta);
    perform sexton.require(count(*) <= 256, format('meta has %s keys, and the limit is 256', count(*))),
        sexton.require(coalesce(sum(octet_length(key || value)), 0) <= 65536,
            format('meta is %s bytes long, and the limit is 65536', sum(octet_length(key || value))))
    from jsonb_each_text(meta);
end $$;

-- Makes an ID of the same form as Go's newID: the time in milliseconds and 80 random bits, in base 32.
create or replace function sexton.new_id() returns text language plpgsql as $$
declare
    bits bit(130) := (sexton.unix_micros(clock_timestamp()) / 1000)::bit(48) || ('x' || encode(sha256(uuid_send(gen_random_uuid())), 'hex'))::bit(80) || b'00';
begin
    return (select string_agg(substr('0123456789abcdefghjkmnpqrstvwxyz', substring(bits from i for 5)::integer + 1, 1), '' order by i)
        from generate_series(1, 130, 5) i);
end $$;

-- Sends the transaction's hints to every process. Their channel has the name of the schema.
create or replace function sexton.announce_to_all() returns text language plpgsql as $$
begin
    return sexton.announce((parse_ident('sexton.task'))[1], '');
end $$;

-- Adds a task in the caller's transaction, and returns its ID. Null stands for an option's default.
create or replace function sexton.add_task(
    kind text, args jsonb default '{}', id text default null, queue text default null, key text default null, tenant text default null,
    priority integer default null, run_at timestamptz default null, max_attempts integer default null, meta jsonb default null
) returns text language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    a_week  constant bigint := 7 * 24 * 3600 * 1000000::bigint;
    payload bytea := sexton.checked_json('args', args, 8 << 20);
    task_id text := coalesce(id, sexton.new_id());
    taken   integer[];
begin
    perform sexton.require_format(2),
        sexton.require(kind is not null, 'kind is null'), sexton.check_name('kind', kind), sexton.check_unreserved('kind', kind),
        sexton.require(kind not like '%:failed', 'a kind that ends in ":failed" is reserved for RegisterFailed'),
        sexton.check_id('id', id), sexton.check_unreserved('id', id),
        sexton.check_name('queue', queue), sexton.check_unreserved('queue', queue),
        sexton.check_id('key', key), sexton.check_name('tenant', tenant),
        sexton.require(priority is null or priority between -1000 and 1000, format('priority is %s, and must be from -1000 to 1000', priority)),
        sexton.require(max_attempts is null or max_attempts between 1 and 1000000,
            format('max_attempts is %s, and must be from 1 to 1000000', max_attempts)),
        sexton.require(run_at is null or run_at >= 'epoch' and run_at < '10000-01-01 00:00+00',
            format('run_at is %s, and must be in the years 1970 to 9999', run_at));
    if meta is not null then
        perform sexton.check_meta(meta);
    end if;

    taken := sexton.add_tasks(sexton.pack_tasks(array[sexton.describe_task(
        task_id, kind, coalesce(queue, 'default'), payload, retention => a_week, keep_id => case when id is null then 0 end,
        key => key, tenant => tenant, priority => coalesce(priority, 0), meta => nullif(meta, '{}'), run_at => run_at, max_attempts => max_attempts)]));
    if taken[1] < 0 then
        raise 'sexton: the ID "%" is taken by a task of another %', task_id,
            case when exists (select from sexton.task t where t.id = task_id and t.kind = add_task.kind) then 'payload' else 'kind' end
            using errcode = 'unique_violation';
    end if;
    perform sexton.announce_to_all();
    return task_id;
end $$;

-- Stores a signal for a task in the caller's transaction. It returns false for a repeat, which changes nothing.
create or replace function sexton.send_signal(task_id text, name text, value jsonb default 'null', id text default null)
returns boolean language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    bytes   bytea := sexton.checked_json('value', value, 1 << 20);
    verdict text;
begin
    perform sexton.require_format(2),
        sexton.require(task_id is not null, 'task_id is null'), sexton.check_id('task_id', task_id),
        sexton.require(name is not null, 'name is null'), sexton.check_name('name', name), sexton.check_id('id', id);

    verdict := sexton.store_signal(task_id, id, name, bytes, '', '');
    case verdict
    when 'stored', 'repeat' then
        perform sexton.announce_to_all();
    when 'unknown' then
        raise 'sexton: no task has the ID "%"', task_id using errcode = 'no_data_found';
    when 'pruned' then
        raise 'sexton: the task "%" ended and was pruned', task_id using errcode = 'no_data_found';
    when 'ended' then
        raise 'sexton: the task "%" has ended', task_id using errcode = 'object_not_in_prerequisite_state';
    when 'conflict' then
        raise 'sexton: the task "%" has a signal with the ID "%" and another name or value', task_id, id using errcode = 'unique_violation';
    when 'full' then
        perform sexton.require(false, format('the task "%s" has as many signals as a task may have', task_id));
    end case;
    return verdict = 'stored';
end $$;

revoke execute on function sexton.add_task, sexton.send_signal from public;

-- What follows when a task becomes pending or running. It can never be both at once.

-- Counts the rows of new tasks, hints at the lanes, gives tenants a turn, and checks that no task is running or has ended.
create or replace function sexton.ready_added() returns trigger language plpgsql as $$
declare
    lane    record;
    low     bigint;
    high    bigint;
    tenants boolean := false;
    ignored text;
begin
    for lane in
        select kind, sexton.queue_of(queue) as queue, rank, min(due) as due, min(seq) as low, max(seq) as high,
            count(*) filter (where step = 1) as fresh, max(octet_length(queue)) as line_length
        from added group by 1, 2, 3
    loop
        if lane.fresh > 0 then
            insert into sexton.tally (n, kind, queue, was, state, reason) values (lane.fresh, lane.kind, lane.queue, '', 'pending', 'enqueued');
        end if;
        ignored := sexton.hint(lane.kind, lane.queue, lane.rank, lane.due);
        low := least(low, lane.low);
        high := greatest(high, lane.high);
        tenants := tenants or lane.line_length > octet_length(lane.queue);
    end loop;

    if tenants then
        insert into sexton.turn (due, from_due, from_seq, rank, kind, queue, tenant)
        select min(due), min(due), min(seq), rank, kind, sexton.queue_of(queue), sexton.tenant_of(queue)
        from added where sexton.tenant_of(queue) <> '' and due < sexton.never() group by kind, added.queue, rank;
    end if;

    -- In a SERIALIZABLE transaction these probes would conflict with every other that ends or adds a task. Only
    -- a host's can be one, and there the library adds rows only for tasks that it has just made or has locked.
    if low is null or current_setting('transaction_isolation') = 'serializable' then
        return null;
    end if;
    -- New tasks lie beyond every row of running and event, so two probes of their range clear them all.
    if exists (select from sexton.running where seq between low and high) or exists (select from sexton.event where seq between low and high) then
        perform from added a
        left join lateral (select step, state from sexton.event where seq = a.seq order by step desc limit 1) e on true
        where a.step <> coalesce(e.step, 0) + 1 or e.state <> 'pending' or (select true from sexton.running where seq = a.seq);
        if found then
            raise 'a task that is running or has ended cannot be pending too' using errcode = 'check_violation';
        end if;
    end if;
    return null;
end $$;
create or replace trigger ready_added after insert on sexton.ready referencing new table as added
    for each statement execute function sexton.ready_added();

-- One probe of their range clears tasks that lie close together.
create or replace function sexton.running_added() returns trigger language plpgsql as $$
begin
    if (select case
            when max(a.seq) - min(a.seq) < 2 * count(*) and not exists (select from sexton.ready where seq between min(a.seq) and max(a.seq)) then false
            else exists (select from sexton.ready where seq = any (array(select seq from added)))
        end from added a)
    then
        raise 'a pending task cannot be running too' using errcode = 'check_violation';
    end if;
    return null;
end $$;
create or replace trigger running_added after insert on sexton.running referencing new table as added
    for each statement execute function sexton.running_added();

-- Taking tasks back from workers.

-- Recovery finds tasks through their worker, so the worker must outlast them. Its canceled attempts are over with it.
create or replace function sexton.worker_removed() returns trigger language plpgsql as $$
begin
    if exists (select from sexton.running where worker = old.id) then
        raise 'worker % still has running tasks', old.id using errcode = 'foreign_key_violation';
    end if;
    perform sexton.attempts_abandoned(old.id, int8range(null, null), null, null);
    return old;
end $$;
create or replace trigger worker_removed before delete on sexton.worker
    for each row execute function sexton.worker_removed();

-- Takes back up to a number of a worker's running tasks: all of them, or those of one claim.
-- It passes over a row that someone else is settling. No index serves it, since
-- one would cost every claim and this runs only after a fault.
create or replace function sexton.take_back(the_worker text, the_token bigint, cause text, message text, most integer)
returns table (seq bigint, attempt integer, state text) language plpgsql as $$
declare
    seqs     bigint[];
    tokens   bigint[];
    attempts integer[];
    ends     record;
begin
    select array_agg(r.seq order by r.seq), array_agg(r.token order by r.seq), array_agg(r.attempt order by r.seq) into seqs, tokens, attempts
    from (select h.seq, h.token, h.attempt from sexton.running h where h.worker = the_worker and h.token = coalesce(the_token, h.token)
          order by h.seq limit most for update skip locked) r;
    if seqs is not null then
        ends := sexton.settle(seqs, tokens, array_fill(cause, array[cardinality(seqs)]),
            array_fill(message, array[cardinality(seqs)]), null, null, null, null);
        return query
        select s, attempts[width_bucket(s, seqs)], led_to
        from (select unnest(ends.pending), 'pending' union all select unnest(ends.failed), 'failed') e(s, led_to);
    end if;
end $$;

-- Returns the tasks of a claim whose reply was lost to pending, and reports whether that was all of them.
create or replace function sexton.void_claim(the_worker text, the_token bigint) returns boolean language plpgsql as $$
declare
    exchanges constant bigint := sexton.lock_key('exchange', the_worker);
begin
    -- The lost exchange may still be open, stuck in a reply that nobody reads.
    begin
        perform set_config('lock_timeout', '2s', true), pg_advisory_xact_lock(exchanges);
    exception when lock_not_available then
        perform sexton.evict(exchanges, '0'), set_config('lock_timeout', '2s', true), pg_advisory_xact_lock(exchanges);
    end;
    update sexton.worker set voided = greatest(voided, the_token) where id = the_worker;
    perform sexton.take_back(the_worker, the_token, 'unseen', null, null);
    if exists (select from sexton.running where worker = the_worker and token = the_token) then
        return false;
    end if;
    perform sexton.attempts_abandoned(the_worker, int8range(the_token, the_token, '[]'), null, null);
    return true;
end $$;

-- Interrupts the worker's tasks, up to a token, that it does not know to be running.
create or replace function sexton.audit(the_worker text, the_token bigint, known_seqs bigint[], known_tokens bigint[]) returns void language plpgsql as $$
declare
    seqs   bigint[];
    tokens bigint[];
begin
    update sexton.worker set voided = greatest(voided, the_token) where id = the_worker;
    select array_agg(seq order by seq), array_agg(token order by seq) into seqs, tokens from (
        select seq, token from sexton.running where worker = the_worker and token <= the_token
        except select * from unnest(known_seqs, known_tokens)) strays;
    if seqs is not null then
        perform sexton.settle(seqs, tokens, array_fill('interrupted'::text, array[cardinality(seqs)]), null, null, null, null, null);
    end if;
    perform sexton.attempts_abandoned(the_worker, int8range(null, the_token, '(]'), known_seqs, known_tokens);
end $$;

-- Removes an ended worker, unless it has tasks left or a claim under way that could add some.
create or replace function sexton.remove_worker(the_worker text) returns void language plpgsql as $$
begin
    if pg_try_advisory_xact_lock(sexton.lock_key('exchange', the_worker)) then
        delete from sexton.worker where id = the_worker and not exists (select from sexton.running where worker = the_worker);
    end if;
end $$;

-- See store.RecoverRequest. It also acts on any notes whose writer did not live to do so.
create or replace function sexton.recover(message text, most integer)
returns table (id text, kind text, attempt integer, worker text, state text) language plpgsql as $$
#variable_conflict use_column
declare
    moment timestamptz := clock_timestamp();
    lapsed record;
begin
    for lapsed in
        select * from sexton.worker where ended or seen_at + sexton.micros(lease) <= moment
        order by started_at for update skip locked
    loop
        if not lapsed.ended and lapsed.doubted_at is null then
            update sexton.worker set doubted_at = moment where id = lapsed.id;
        elsif most > 0 and (lapsed.ended or lapsed.doubted_at + sexton.micros(lapsed.lease / 4) <= moment) then
            update sexton.worker set ended = true where id = lapsed.id and not ended;
            perform sexton.evict(sexton.lock_key('exchange', lapsed.id), least(sexton.micros(lapsed.lease / 4), '1 s')),
                sexton.evict(sexton.lock_key('complete', lapsed.id), '0');
            for id, kind, attempt, state in
                with taken as materialized (select * from sexton.take_back(lapsed.id, null, 'worker_lost', message, most))
                select t.id, t.kind, b.attempt, b.state
                from taken b, lateral (select id, kind from sexton.task where seq = b.seq offset 0) t order by b.seq
            loop
                worker := lapsed.id;
                most := most - 1;
                return next;
            end loop;
            perform sexton.remove_worker(lapsed.id);
        end if;
    end loop;

    perform sexton.read_notes();
    perform sexton.unpark_all();
end $$;

-- Stored schedules.

-- Stores or removes a schedule, or removes a cursor, if that still has the version given. It reports whether it did.
create or replace function sexton.change_schedule(action text, the_name text, the_version bigint, the_due timestamptz,
    the_key text, the_tenant text, the_definition bytea, the_state bytea, cursor_name text, cursor_version bigint, who text, why text
) returns boolean language plpgsql as $$
begin
    if action = 'delete' and cursor_name <> '' then
        delete from sexton.cursor where name = cursor_name and version = cursor_version;
    elsif action = 'delete' then
        delete from sexton.schedule where name = the_name and version = the_version;
    elsif the_version = 0 then
        insert into sexton.schedule (version, due, name, key, tenant, definition, state)
        values (nextval('sexton.schedule_version'), the_due, the_name, nullif(the_key, ''), nullif(the_tenant, ''), the_definition, the_state)
        on conflict do nothing;
    else
        update sexton.schedule set version = nextval('sexton.schedule_version'), due = the_due,
            key = nullif(the_key, ''), tenant = nullif(the_tenant, ''), definition = the_definition, state = the_state
        where name = the_name and version = the_version;
    end if;
    if not found then
        return false;
    end if;
    perform sexton.record_operation(action, 'schedule', array[the_name], '', who, why);
    return true;
end $$;

-- Makes the moves whose version is the stored one, and returns how many. The tasks of move i are those after position
-- task_ends[i - 1], up to task_ends[i]. Locked schedules are skipped, so that processes which meet do not wait for each other.
create or replace function sexton.fire_schedules(
    names text[], versions bigint[], states bytea[], dues timestamptz[], task_ends integer[], tasks sexton.new_tasks
) returns integer language plpgsql as $$
declare
    moves  integer[];
    locked tid[]; -- the update goes by these, since on stale statistics a join by name would walk every schedule
begin
    select array_agg(i), array_agg(s.ctid) into moves, locked from generate_subscripts(names, 1) i,
    lateral (select ctid from sexton.schedule where name = names[i] and version = versions[i] for update skip locked) s;
    if moves is null then
        return 0;
    end if;
    update sexton.schedule s set version = nextval('sexton.schedule_version'), state = states[i], due = dues[i]
    from unnest(moves, locked) m(i, place) where s.ctid = m.place;
    perform sexton.add_tasks(tasks, positions => array(
        select generate_series(coalesce(task_ends[i - 1], 0) + 1, task_ends[i]) from unnest(moves) i));
    return cardinality(moves);
end $$;

-- Every way out of running and pending, other than a claim.

-- Ends as done the attempts that still hold their tasks, and returns their seqs.
-- Deleting the running row is the fence: of two that race for it, one finds nothing.
--
-- seqs is sorted, and the other arrays run beside it or are null. width_bucket is a binary
-- search. It stands in for a join, which stale statistics could make quadratic.
create or replace function sexton.succeed(seqs bigint[], tokens bigint[], results bytea[]) returns bigint[] language plpgsql as $$
declare
    moment  timestamptz := clock_timestamp();
    batch   record;
    done    bigint[];
    ignored text;
begin
    for batch in
        with gone as (
            delete from sexton.running
            where seq = any (seqs) and token = tokens[width_bucket(seq, (select seqs[:]))]
            returning seq, due, started_at, retention, step, attempt, failures, crashes, unknown, key_limit, worker, kind, queue, key, spawn, waiting,
                counted_tenant, failures + crashes > 0 and sexton.made_progress(seq, attempt) as renewed
        ), recorded as (
            insert into sexton.event (seq, at, started_at, step, attempt, failures, was, state, reason, crashes, unknown, worker, result)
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
        ignored := sexton.record_moves(batch.members, batch.kind, batch.queue, 'running', 'done', 'succeeded', moment, batch.spawns,
            retention => batch.retention, keys => batch.keys, key_limit => batch.key_limit, waited => batch.waited, lag => batch.lag,
            tenants => batch.tenants);
    end loop;
    if cardinality(done) is distinct from cardinality(seqs) then
        perform sexton.attempts_returned(seqs, tokens);
    end if;
    return done;
end $$;

-- Does what succeed does for every other way in which an attempt ends, and returns the seqs by the state that they led to.
-- Either all of the reasons cancel their tasks, or none does.
create or replace function sexton.settle(
    seqs bigint[], tokens bigint[], reasons text[], errors text[], stacks text[], delays bigint[], who text, why text,
    keep_places boolean[] default null,
    out pending bigint[], out failed bigint[], out canceled bigint[]
) language plpgsql as $$
declare
    moment     timestamptz := clock_timestamp();
    cancelling boolean := reasons[1] in ('canceled', 'parent_ended');
    held       sexton.running[];
    batch      record;
begin
    -- The fence has a statement of its own, so that the next one sees the steps of any record that it waited for.
    with gone as (
        delete from sexton.running r where seq = any (seqs) and token = tokens[width_bucket(seq, (select seqs[:]))] returning r
    )
    select array_agg(r) into held from gone;

    for batch in
        with ended as materialized (
            select h.*, i, reasons[i]::sexton.reason as reason, greatest(moment, started_at) as at,
                failures + crashes > 0 and sexton.made_progress(seq, attempt) as renewed
            from unnest(held) h, width_bucket(seq, (select seqs[:])) i
        ), counted as (
            select *,
                case when renewed then 0 else failures end + (reason in ('error', 'panic', 'timeout', 'permanent'))::integer as all_failures,
                case when renewed then 0 else crashes end + (reason = 'worker_lost')::integer as all_crashes
            from ended
        ), judged as materialized (
            select *, case
                when cancelling then 'canceled'::sexton.state
                when reason = 'permanent' then 'failed'
                when reason = 'worker_lost' and all_crashes >= (select max_crashes from sexton.task where seq = c.seq) then 'failed'
                when reason in ('error', 'panic', 'timeout') and all_failures >= (select max_attempts from sexton.task where seq = c.seq) then 'failed'
                else 'pending'
            end as state
            from counted c
        ), recorded as (
            insert into sexton.event (seq, at, started_at, run_at, step, attempt, failures, was, state, reason, crashes,
                unknown, worker, error, stack, actor, note)
            select seq, at, started_at,
                case
                    when state <> 'pending' then null
                    when reason = 'waiting' then sexton.waits_until(seq, attempt)
                    when reason = 'snoozed' and keep_places[i] then due
                    else at + sexton.micros(coalesce(delays[i], 0))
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
        perform sexton.record_moves(batch.members, batch.kind, batch.queue, 'running', batch.state, batch.reason, moment, batch.spawns,
            retention => batch.retention, keys => batch.keys, key_limit => batch.key_limit, waited => batch.waited, lag => batch.lag,
            tokens => batch.tokens, follow_up => batch.on_failed, tenants => batch.tenants);
    end loop;

    if not cancelling and cardinality(held) is distinct from cardinality(seqs) then
        perform sexton.attempts_returned(seqs, tokens);
    end if;
end $$;

-- Takes those of the tasks that are pending out of their lanes, and returns them.
-- They are canceled, unless there is a time at which to put them back.
create or replace function sexton.withdraw(seqs bigint[], cause sexton.reason, who text, why text, back_at timestamptz default null)
returns bigint[] language plpgsql as $$
declare
    moment    timestamptz := clock_timestamp();
    leads_to  sexton.state := case when back_at is null then 'canceled' else 'pending' end;
    batch     record;
    withdrawn bigint[];
begin
    for batch in
        with gone as (
            delete from sexton.ready r where seq = any (seqs)
            returning *, greatest(moment, (select at from sexton.event where seq = r.seq and step = r.step - 1)) as at
        ), recorded as (
            insert into sexton.event (seq, at, run_at, step, attempt, failures, was, state, reason, crashes, unknown, actor, note)
            select seq, at, case when back_at is not null then greatest(at, back_at) end, step, coalesce(attempt, 0), coalesce(failures, 0),
                'pending', leads_to, cause, coalesce(crashes, 0), coalesce(unknown, false), who, why
            from gone
        )
        select kind, sexton.queue_of(queue) as queue, retention, array_agg(seq) as members, count(waiting) as waited,
            array_agg(key) filter (where key is not null and not parked and cause <> 'woken') as keys,
            array_agg(spawn) filter (where spawn is not null) as spawns
        from gone group by 1, 2, 3
    loop
        withdrawn := withdrawn || batch.members;
        perform sexton.record_moves(batch.members, batch.kind, batch.queue, 'pending', leads_to, cause, moment, batch.spawns,
            retention => batch.retention, keys => batch.keys, key_limit => 0, waited => batch.waited);
    end loop;
    return withdrawn;
end $$;

-- Signals to workflows. See store.SignalRequest.

-- Stores a signal, and returns 'stored' or why not: 'repeat', 'conflict', 'unknown', 'pruned', 'ended' or 'full'.
-- It may run in the host's transaction, so it raises no error for any of these, and pins its own plans.
--
-- at_once wakes a waiting task in this transaction. That locks its ready row, and so is not for the host's.
create or replace function sexton.store_signal(
    task_id text, signal_id text, the_name text, the_value bytea, who text, why text, at_once boolean default false
) returns text language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
declare
    most      constant integer := 10000; -- store.MaxSignals
    the_seq   bigint;
    the_place integer;
    verdict   text;
begin
    -- The lock keeps the task from being removed, which would leave the signal behind.
    select seq into the_seq from sexton.task where id = task_id for key share;
    if the_seq is null then
        return case when found then 'pruned' else 'unknown' end;
    end if;
    -- Under SERIALIZABLE this read would conflict with signals to other tasks, so such a signal is not counted.
    if current_setting('transaction_isolation') <> 'serializable' then
        the_place := 1 + coalesce((select place from sexton.task_signal where seq = the_seq and place is not null order by number desc limit 1), 0);
    end if;

    verdict := case when not sexton.is_open(the_seq) then 'ended' when the_place > most then 'full' end;
    if verdict is null then
        insert into sexton.task_signal (seq, at, place, id, name, value, actor)
        values (the_seq, clock_timestamp(), the_place, signal_id, the_name, the_value, nullif(who, ''))
        on conflict (seq, id) where id is not null do nothing;
        if found then
            if who <> '' then
                perform sexton.record_operation('signal', 'task', array[task_id], the_name, who, why);
            end if;
            if at_once then
                if sexton.wake(array[the_seq]) is not null then
                    return 'stored';
                end if;
            end if;
            perform sexton.note_tasks(array[the_seq]);
            return 'stored';
        end if;
    end if;
    return coalesce((
        select case when name = the_name and sexton.same_json(value, the_value) then 'repeat' else 'conflict' end
        from sexton.task_signal where seq = the_seq and id = signal_id), verdict);
end $$;

-- What running attempts put on record: steps, progress and checkpoints. See store.Step.

-- Reports whether a step ended in an attempt, which renews the task's budgets.
create or replace function sexton.made_progress(the_seq bigint, the_attempt integer) returns boolean language plpgsql stable as $$
begin
    return exists (select from sexton.step where seq = the_seq and attempt = the_attempt and state in ('done', 'failed', 'timed_out'));
end $$;

-- When the first of an attempt's waits runs out.
create or replace function sexton.waits_until(the_seq bigint, the_attempt integer) returns timestamptz language plpgsql stable as $$
begin
    return (select coalesce(min(until), sexton.never()) from sexton.step where seq = the_seq and attempt = the_attempt and state = 'waiting');
end $$;

-- Writes the steps at the positions that have a name and an attempt, and returns how many it changed. The caller has locked
-- their running rows. durations holds how long a work step took, or how long any other may wait, which is null for no limit.
create or replace function sexton.write_steps(
    seqs bigint[], attempts integer[], names text[], types text[], states text[], results bytea[], errors text[],
    durations bigint[], subjects text[], undos text[], undo_payloads bytea[]
) returns integer language plpgsql as $$
declare
    moment  timestamptz := clock_timestamp();
    written integer;
begin
    insert into sexton.step as s (seq, number, started_at, ended_at, until, attempt, tries, name, type, state, subject, result, error, undo, undo_payload)
    select seqs[i], nextval('sexton.step_number'),
        case when types[i] = 'work' then moment - sexton.micros(durations[i]) else moment end,
        case when states[i] not in ('started', 'waiting') then moment end,
        case when types[i] in ('sleep', 'await') then moment + sexton.micros(durations[i]) end,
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

-- How the children of a spawn step have ended, as done, failed and canceled. It is null while any is open.
create or replace function sexton.join_result(the_seq bigint, spawn_name text) returns integer[] language plpgsql stable as $$
declare
    children sexton.spawn_state;
begin
    select * into children from sexton.spawn_state
    where number = (select number from sexton.step where seq = the_seq and name = spawn_name and type = 'spawn');
    return case
        when not found then array[0, 0, 0]
        when children.done + children.failed + children.canceled = children.size then array[children.done, children.failed, children.canceled]
    end;
end $$;

-- Ends a waiting step if it can end.
create or replace function sexton.end_wait(the_seq bigint, the_name text, the_type text) returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    wait   sexton.step;
begin
    select * into wait from sexton.step where seq = the_seq and name = the_name and type = the_type and state = 'waiting';
    if not found then
        return;
    elsif wait.type = 'await' then
        update sexton.task_signal set taken_by = the_name
        where seq = the_seq and number = (
            select number from sexton.task_signal where seq = the_seq and name = wait.subject and taken_by is null
            order by number limit 1 for update)
        returning value into wait.result;
    elsif wait.type = 'join' then
        wait.joined := sexton.join_result(the_seq, wait.subject);
    end if;

    wait.state := case
        when wait.result is not null or wait.joined is not null then 'done'
        when wait.until <= moment then case wait.type when 'sleep' then 'done' else 'timed_out' end
    end;
    if wait.state is not null then
        update sexton.step set state = wait.state, ended_at = moment, result = wait.result, joined = wait.joined
        where seq = the_seq and name = the_name;
    end if;
end $$;

-- Applies records, and returns for each whether its hold stands. The arrays run beside each other, or are null if no record
-- needs them. An element of progresses is a store.Progress in JSON, and one of redos is an array of names in JSON.
create or replace function sexton.record(
    seqs bigint[], tokens bigint[], names text[], types text[], states text[], results bytea[], errors text[],
    durations bigint[], subjects text[], undos text[], undo_payloads bytea[], progresses text[], checkpoints bytea[], redos text[]
) returns boolean[] language plpgsql as $$
declare
    attempts integer[];
    i        integer;
begin
    -- The lock is the fence: an attempt cannot end until this commits. It is taken in the order in which others delete the rows.
    select array_agg(attempt order by n) into attempts from (
        select n, (select attempt from sexton.running where seq = h.seq and token = h.token for key share) as attempt
        from (select * from unnest(seqs, tokens) with ordinality u(seq, token, n) order by seq offset 0) h offset 0) held;

    if names is not null then
        perform sexton.write_steps(seqs, attempts, names, types, states, results, errors, durations, subjects, undos, undo_payloads);
        foreach i in array array_positions(states, 'waiting') loop
            if attempts[i] is not null then
                perform sexton.end_wait(seqs[i], names[i], types[i]);
            end if;
        end loop;
    end if;
    if redos is not null then
        update sexton.step s set redo = (select attempt from sexton.running where seq = s.seq) where ctid = any (array(
            select (select ctid from sexton.step where seq = r.seq and name = wanted and state in ('done', 'failed', 'timed_out'))
            from unnest(seqs, attempts, redos) r(seq, attempt, list), jsonb_array_elements_text(list::jsonb) wanted
            where r.attempt is not null));
    end if;
    if progresses is not null then
        insert into sexton.progress (seq, done, total, note)
        select distinct on (seq) seq, (progress::json ->> 'Done')::bigint, (progress::json ->> 'Total')::bigint, progress::json ->> 'Note'
        from unnest(seqs, attempts, progresses) with ordinality r(seq, attempt, progress, n)
        where attempt is not null and progress is not null order by seq, n desc
        on conflict (seq) do update set done = excluded.done, total = excluded.total, note = excluded.note;
    end if;
    if checkpoints is not null then
        insert into sexton.progress (seq, checkpoint)
        select distinct on (seq) seq, saved
        from unnest(seqs, attempts, checkpoints) with ordinality r(seq, attempt, saved, n)
        where attempt is not null and saved is not null order by seq, n desc
        on conflict (seq) do update set checkpoint = excluded.checkpoint;
    end if;
    return array(select attempt is not null from unnest(attempts) attempt);
end $$;

-- Each step with what the table spawn knows of it. children is how those of a spawn step stand now.
create or replace view sexton.step_state as
select s.seq, s.name, s.number, s.type, s.state, s.result, s.error, s.attempt, s.tries, s.started_at, s.ended_at, s.until, s.subject, s.joined,
    case when s.type = 'spawn' then (select size from sexton.spawn where number = s.number) end as spawned,
    case when s.type = 'spawn' then (select array[done, failed, canceled] from sexton.spawn_state where number = s.number) end as children,
    s.undo ->> 'kind' as undo_kind,
    case when s.undo is not null then (select s.undo ->> 'id' from sexton.spawn where number = s.number) end as undo_id
from sexton.step s;

-- steps is for people with psql, like tasks and history, and keeps its columns from release to release.
-- position orders a task's steps. It has gaps.
create or replace view sexton.steps as
select t.id, s.number as position, s.name, s.type, s.state, s.attempt, s.started_at, s.ended_at, s.until, s.subject,
    convert_from(s.result, 'UTF8') as result, s.error, s.undo_kind, s.undo_id
from sexton.task t join sexton.step_state s on s.seq = t.seq;

-- Tenants take turns within a lane.
--
-- Whoever adds tasks to a tenant's line also appends a row to turn, which takes no lock. A claim serves the tenants whose
-- rows are due first. It deletes all the rows of each, takes a few tasks, and appends one row, at the back, if the line has more.
-- So a claim costs the same however many tenants and tasks there are, and a tenant without pending tasks has no row.
--
-- No task is left without a turn: a claim looks at a line after it has deleted the rows, and so sees every task that they stood for.
--
-- A search for a tenant's rows is written as a range and ordered by tenant, so that only turn_by_tenant can serve it.

-- Returns how many more tasks a tenant may start. If none, it says what holds it, and until when.
create or replace function sexton.tenant_allowance(w sexton.want, the_tenant text, moment timestamptz,
    out allowed integer, out held text, out until timestamptz
) language plpgsql stable as $$
declare
    is_full timestamptz;
begin
    if w.tenant_limit is not null then
        allowed := greatest(0, w.tenant_limit - (
            select count(*) filter (where batch is null) + count(distinct batch) from sexton.running
            where kind = w.kind and counted_tenant = the_tenant and number >= w.counted_from));
        if allowed = 0 then
            held := 'limit';
            until := 'infinity';
            return;
        end if;
    end if;
    if w.tenant_pace is not null then
        is_full := (select sexton.bucket_full_at(full_at, taken_at, pace, w.tenant_pace, w.tenant_burst)
                    from sexton.tenant_bucket where tenant = the_tenant and kind = w.kind);
        allowed := least(allowed, sexton.bucket_tokens(is_full, w.tenant_pace, w.tenant_burst, moment));
        if allowed = 0 then
            held := 'rate';
            until := is_full - sexton.micros((w.tenant_burst - 1) * w.tenant_pace);
        end if;
    end if;
end $$;

-- Takes a token from the bucket of each of these rows' tenants.
create or replace function sexton.take_tenant_tokens(w sexton.want, row_ids tid[], moment timestamptz) returns void language plpgsql as $$
begin
    insert into sexton.tenant_bucket as b (full_at, taken_at, pace, kind, tenant)
    select moment + sexton.micros(count(*) * w.tenant_pace), moment, w.tenant_pace, w.kind, sexton.tenant_of(queue)
    from sexton.ready where ctid = any (row_ids) and queue <> w.queue group by queue
    on conflict (tenant, kind) do update set taken_at = moment, pace = w.tenant_pace,
        full_at = greatest(moment, sexton.bucket_full_at(b.full_at, b.taken_at, b.pace, w.tenant_pace, w.tenant_burst))
            + sexton.micros((extract(epoch from excluded.full_at - moment) * 1000000)::bigint);
end $$;

-- Makes these held turns due, and tells claims of them.
create or replace function sexton.release_turns(row_ids tid[]) returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    lane   record;
begin
    for lane in
        with released as (update sexton.turn set due = moment, held = null where ctid = any (row_ids) returning kind, queue, rank)
        select distinct * from released
    loop
        perform sexton.hint(lane.kind, lane.queue, lane.rank, moment);
    end loop;
end $$;

-- When the lane's first turn of a tenant is due, or null if it has none.
create or replace function sexton.first_turn(w sexton.want) returns timestamptz language plpgsql as $$
begin
    return (select due from sexton.turn where kind = w.kind and queue = w.queue and rank = w.rank and due >= w.due and tenant <> ''
            order by due limit 1);
end $$;

-- Removes the lane's first due turns, up to a number, and all other rows of their tenants. It returns one turn for each of those
-- tenants, in order, and whether more may be due. If other claims have all the due turns, it returns those as borrowed and leaves
-- them in place, so that claims can work on one tenant's backlog side by side.
create or replace function sexton.begin_turns(w sexton.want, most integer, moment timestamptz,
    out turns sexton.turn[], out more boolean, out borrowed boolean
) language plpgsql as $$
declare
    first sexton.turn[] := array(
        select t from sexton.turn t where kind = w.kind and queue = w.queue and rank = w.rank and due between w.due and moment
          and (xmax = 0 or xmax <> all ((select sexton.open_transactions())::xid[]))
        order by due, from_due, from_seq limit most for update skip locked);
begin
    more := cardinality(first) = most;
    borrowed := first = '{}';
    if borrowed then
        turns := array(
            select distinct on (tenant) t from (
                select * from sexton.turn where kind = w.kind and queue = w.queue and rank = w.rank and due between w.due and moment
                order by due limit most) t
            order by tenant, from_due);
        return;
    end if;

    with gone as (
        delete from sexton.turn where ctid = any (array(
            select t.ctid from (select tenant, min(due) as due from unnest(first) group by tenant) f, lateral (
                select ctid from sexton.turn
                where kind = w.kind and (tenant, queue, rank, due) >= (f.tenant, w.queue, w.rank, f.due)
                  and (tenant, queue, rank) <= (f.tenant, w.queue, w.rank)
                order by tenant, queue, rank, due limit 10000 for update skip locked) t))
        returning tenant, due, from_due, from_seq
    )
    select array_agg(row(due, from_due, from_seq, w.rank, w.kind, w.queue, tenant, null)::sexton.turn order by due, from_due, from_seq) into turns
    from (select tenant, min(due) as due, min(from_due) as from_due, min(from_seq) as from_seq from gone group by tenant) g;
end $$;

-- Gives a new turn to each of these tenants that has tasks left: at the back, or for when its next task is due or its limits
-- allow one. If served is not null, the tenants that it does not name keep their places.
create or replace function sexton.end_turns(w sexton.want, turns sexton.turn[], served text[], moment timestamptz) returns void language plpgsql as $$
begin
    insert into sexton.turn (due, from_due, from_seq, rank, kind, queue, tenant, held)
    select greatest(case when t.tenant <> all (served) then t.due else moment end, head.due, a.until),
        head.due, head.seq, w.rank, w.kind, w.queue, t.tenant, a.held
    from unnest(turns) t
    cross join lateral (
        select due, seq from sexton.ready
        where kind = w.kind and queue = sexton.line(w.queue, t.tenant) and rank = w.rank and due is not null
          and (due, seq) >= (case t.tenant when '' then w.due else t.from_due end, case t.tenant when '' then w.seq else t.from_seq end)
        order by due, seq limit 1) head
    left join lateral (
        select * from sexton.tenant_allowance(w, t.tenant, moment) where coalesce(w.tenant_limit, w.tenant_pace) is not null and t.tenant <> '' offset 0) a on true
    where case t.tenant when '' then head.due <= moment else head.due < sexton.never() end;
end $$;

-- Claims from a lane in which the turn of a tenant is due.
--
-- Nobody appends turns for the tasks without a tenant, which would slow down those who use no tenants. So they get theirs here.
create or replace function sexton.claim_in_turns(w sexton.want, inout c sexton.lane_claim) language plpgsql as $$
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
    plain := sexton.line_head(w);
    if plain.due <= c.moment and (
        select true from sexton.turn
        where kind = w.kind and (tenant, queue, rank, due) >= ('', w.queue, w.rank, w.due) and (tenant, queue, rank) <= ('', w.queue, w.rank)
        order by tenant, queue, rank, due limit 1) is null
    then
        perform sexton.drop_plain_turn(w);
        insert into sexton.turn values (plain.due, plain.due, sexton.random_start(), w.rank, w.kind, w.queue, '');
    end if;

    for i in 1..32 loop
        wanted := sexton.round_size(w, c.room);
        sharers := (wanted + per_turn - 1) / per_turn;
        round := sexton.begin_turns(w, sharers, c.moment);
        exit when coalesce(cardinality(round.turns), 0) = 0;
        if not round.more then
            sharers := cardinality(round.turns);
        end if;

        select array_agg(p.ctid), bool_or(p.debounce), case when count(p.bytes) = count(*) then sum(p.bytes) end into picked, debounced, bytes
        from unnest(round.turns) with ordinality t
        left join lateral (
            select allowed from sexton.tenant_allowance(w, t.tenant, c.moment)
            where coalesce(w.tenant_limit, w.tenant_pace) is not null and t.tenant <> '' offset 0) a on true
        cross join lateral (
            select r.ctid, r.debounce, r.bytes from sexton.ready r
            where kind = w.kind and queue = sexton.line(w.queue, t.tenant) and rank = w.rank and due <= c.moment
              and (due, seq) >= (case t.tenant when '' then w.due else t.from_due end, case t.tenant when '' then w.seq else t.from_seq end)
              and (key is null or key <> all (c.crowded))
              and (xmax = 0 or xmax <> all ((select sexton.open_transactions())::xid[]))
            order by due, seq limit least(a.allowed, wanted / sharers + (t.ordinality <= wanted % sharers)::integer) for update skip locked) p;

        served := null;
        if picked is not null then
            per_turn := greatest(1, least(per_turn, cardinality(picked) / cardinality(round.turns)));
            if bytes is null or bytes > c.bytes then
                select f.kept, f.bytes, f.tenants into picked, bytes, served from sexton.fit_bytes(picked, c.bytes) f;
            end if;
            c := sexton.start_tasks(w, c, picked, debounced, bytes);
        end if;
        if not round.borrowed then
            perform sexton.end_turns(w, round.turns, served, c.moment);
        end if;
        stalled := picked is null and not round.more and cardinality(c.crowded) = 0;
        exit when c.room = 0 or c.bytes <= 0 or picked is null and not round.more;
    end loop;

    plain := sexton.line_head(w);
    next_turn := sexton.first_turn(w);
    if next_turn is null or next_turn > c.moment then
        perform sexton.drop_plain_turn(w);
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

-- Removes the turn of the lane's tasks that have no tenant.
create or replace function sexton.drop_plain_turn(w sexton.want) returns void language plpgsql as $$
begin
    delete from sexton.turn where ctid = any (array(
        select ctid from sexton.turn
        where kind = w.kind and (tenant, queue, rank) between ('', w.queue, w.rank) and ('', w.queue, w.rank)
        order by tenant, queue, rank for update skip locked));
end $$;

-- The first task without a tenant from the want's position on, or nulls.
create or replace function sexton.line_head(w sexton.want, out due timestamptz, out seq bigint) language plpgsql as $$
begin
    select r.due, r.seq into due, seq from sexton.ready r
    where kind = w.kind and queue = w.queue and rank = w.rank and r.due is not null and (r.due, r.seq) >= (w.due, w.seq)
    order by r.due, r.seq limit 1;
end $$;

-- Views. tasks and history are for people with psql, and keep their columns from release
-- to release; new ones go at the end. Everything else in this schema belongs to the library.

create or replace view sexton.task_state as
select t.id, t.seq, t.kind, t.queue, t.key, t.priority, t.payload, t.meta,
    case when r.seq is not null then 'running' else coalesce(e.state::text, 'pending') end as state,
    coalesce(r.attempt, e.attempt, 0) as attempt,
    coalesce(e.failures, 0) as failures, t.max_attempts,
    coalesce(e.crashes, 0) as crashes, t.max_crashes,
    coalesce(e.unknown, false) as outcome_unknown,
    (select error from sexton.event where seq = t.seq and error is not null order by step desc limit 1) as last_error,
    t.created_at,
    coalesce((select run_at from sexton.event where seq = t.seq and run_at is not null order by step desc limit 1), t.run_at) as run_at,
    r.started_at, r.worker,
    case when e.state <> 'pending' then e.at end as ended_at,
    e.result, p.done as progress_done, p.total as progress_total, p.note as progress_note, p.checkpoint,
    t.tenant, t.parent, r.seq is null and e.reason::text is not distinct from 'waiting' as waiting
from sexton.task t
left join lateral (select * from sexton.running where seq = t.seq limit 1) r on true
left join lateral (select * from sexton.event where seq = t.seq order by step desc limit 1) e on true
left join lateral (select * from sexton.progress where seq = t.seq limit 1) p on true
where t.seq is not null;

create or replace view sexton.tasks as
select id, seq, kind, queue, key, priority, state, attempt, failures, max_attempts, crashes, max_crashes,
    outcome_unknown, last_error, created_at, nullif(run_at, sexton.never()) as run_at, started_at, worker, ended_at,
    convert_from(payload, 'UTF8') as payload, meta, convert_from(result, 'UTF8') as result, tenant, parent, waiting
from sexton.task_state;

-- A delete from the view cancels the task if need be, and then removes it as the library would.
create or replace function sexton.task_deleted() returns trigger language plpgsql as $$
begin
    return case when sexton.delete_from_view(old.id) then old end;
end $$;
create or replace trigger task_deleted instead of delete on sexton.tasks for each row execute function sexton.task_deleted();

-- position orders a task's changes. It has gaps.
create or replace view sexton.history as
select t.id, h.*
from sexton.task t, lateral (
    select 0 as position, t.created_at as at, null as from_state, 'pending' as to_state, 'enqueued' as reason, 0 as attempt,
        null as worker, null as error, null as stack, null as actor, null as note
    union all
    select 2 * step - 1, started_at, 'pending', 'running', 'claimed', attempt, worker, null, null, null, null
    from (select step, started_at, attempt, worker from sexton.event where seq = t.seq and was = 'running'
          union all
          select step, started_at, attempt, worker from sexton.running where seq = t.seq) claims
    union all
    select 2 * step, at, was::text, state::text, reason::text, attempt, worker, error, stack, actor, note
    from sexton.event where seq = t.seq
) h
where t.seq is not null;

-- How a workflow learns that it can go on.
--
-- A signal, the end of a child and the start of a wait can commit in any order, each blind to the others, and the first two may be
-- in a host's transaction. So each of them only leaves a note. Notes are read one transaction at a time, and a note can be read only
-- by its writer or after its commit. Whoever reads the last of them therefore sees all the changes, and no wake-up is lost.

create or replace function sexton.note_tasks(seqs bigint[], children_left boolean default false) returns void language plpgsql as $$
begin
    if cardinality(seqs) > 0 then
        insert into sexton.task_note (seq, children_left) select unnest(seqs), children_left;
        perform sexton.hint_word('notes');
    end if;
end $$;

-- Leaves notes for tasks that have begun to wait, unless they wait only for the clock.
create or replace function sexton.note_waits(seqs bigint[]) returns void language plpgsql as $$
begin
    perform sexton.note_tasks(array(select distinct seq from sexton.step where seq = any (seqs) and state = 'waiting' and type <> 'sleep'));
end $$;

-- Makes due those of the tasks that are waiting and have a wait that could end, and returns them.
create or replace function sexton.wake(seqs bigint[]) returns bigint[] language plpgsql as $$
declare
    moment   timestamptz := clock_timestamp();
    wakeable bigint[];
    locked   bigint[];
begin
    wakeable := array(
        select r.seq from sexton.ready r
        where r.seq = any (seqs) and r.waiting and coalesce(r.due, moment) > moment -- written so that it cannot pick the lane index
          and (select true from sexton.step s
               where s.seq = r.seq and s.attempt = r.attempt and case
                   when s.state <> 'waiting' then false
                   when s.type = 'join' then sexton.join_result(s.seq, s.subject) is not null
                   when s.type = 'await' then (select true from sexton.task_signal where seq = s.seq and name = s.subject and taken_by is null limit 1)
               end limit 1));
    if cardinality(wakeable) = 0 then
        return null;
    end if;
    -- A host's open transaction may be canceling one, and may yet roll back. Its note is put back for the next poll.
    locked := array(select seq from sexton.ready where seq = any (wakeable) and waiting for update skip locked);
    if cardinality(locked) < cardinality(wakeable) then
        insert into sexton.task_note (seq) select unnest(wakeable) except select unnest(locked);
    end if;
    return sexton.withdraw(locked, 'woken', null, null, moment);
end $$;

-- Adds some of the notes of children to their spawns. It returns the parents that may be able to go on, and whether more notes are left.
create or replace function sexton.count_children(most integer, out parents bigint[], out more boolean) language plpgsql as $$
declare
    notes tid[] := array(select ctid from sexton.child_note order by spawn limit most);
    sums  record;
    s     sexton.spawn;
begin
    more := cardinality(notes) = most;
    for sums in
        with gone as (delete from sexton.child_note where ctid = any (notes) returning *)
        select spawn, coalesce(sum(n) filter (where state = 'done'), 0) as done, coalesce(sum(n) filter (where state = 'failed'), 0) as failed,
            coalesce(sum(n) filter (where state = 'canceled'), 0) as canceled
        from gone group by spawn order by spawn
    loop
        -- An undo counts as ended from its first note on, whatever an operator does with it later.
        update sexton.spawn set
            done = case when is_undo then 1 else done + sums.done end,
            failed = case when is_undo then 0 else failed + sums.failed end,
            canceled = case when is_undo then 0 else canceled + sums.canceled end
        where number = sums.spawn returning * into s;
        if s.done + s.failed + s.canceled >= s.size then
            parents := parents || s.parent;
        end if;
    end loop;
end $$;

-- Acts on the notes: wakes tasks, cancels children and enqueues undos. It reports whether it should be called again soon.
create or replace function sexton.read_notes() returns boolean language plpgsql as $$
declare
    most    constant integer := 5000;
    counted record;
    seqs    bigint[];
    parents bigint[];
    more    boolean;
    undone  sexton.undoing;
begin
    if (select min(seq) from sexton.task_note) is null and (select min(spawn) from sexton.child_note) is null then
        return false;
    elsif not pg_try_advisory_xact_lock(sexton.lock_key('notes', '')) then
        return true;
    end if;
    counted := sexton.count_children(most);
    with gone as (delete from sexton.task_note where ctid = any (array(select ctid from sexton.task_note order by seq limit most)) returning *)
    select array_agg(seq) || counted.parents, array_agg(seq) filter (where children_left), counted.more or count(*) = most
    into seqs, parents, more from gone;

    perform sexton.wake(seqs);
    if parents is not null then
        -- The lock is the one that a retry takes. A parent that was retried keeps its children.
        perform from sexton.task where seq = any (parents) order by seq for no key update;
        perform sexton.cancel_children(array(
            select p from unnest(parents) p where (select state from sexton.event where seq = p order by step desc limit 1) in ('failed', 'canceled')));
    end if;
    for undone in select * from sexton.undoing where seq = any (seqs) order by seq for update loop
        if sexton.next_undo(undone.seq) is null then
            -- begin_undoing may have been unsure.
            delete from sexton.undoing where seq = undone.seq and not exists (select from sexton.spawn where parent = undone.seq and is_undo);
        elsif undone.worker is null then
            perform sexton.enqueue_undo(undone.seq);
        end if;
    end loop;
    return more;
end $$;

-- Reads notes until none of these tasks is left with children to cancel, or with a second look to come.
create or replace function sexton.finish_ends(seqs bigint[]) returns void language plpgsql as $$
begin
    while exists (select from sexton.task_note where seq = any (seqs) and children_left) loop
        perform pg_advisory_xact_lock(sexton.lock_key('notes', ''));
        perform sexton.read_notes();
    end loop;
end $$;
