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
