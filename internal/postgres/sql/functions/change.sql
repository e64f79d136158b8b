-- An operator's actions.

create or replace function sexton.cancel(seqs bigint[], states sexton.state[], who text, why text) returns bigint[] language plpgsql as $$
declare
    changed bigint[];
    held    bigint[];
    tokens  bigint[];
begin
    -- A task can move between ready and running after one is searched and before the other is.
    loop
        if 'pending' = any (states) then
            changed := changed || sexton.withdraw(seqs, 'canceled', who, why);
        end if;
        if 'running' = any (states) then
            select array_agg(seq order by seq), array_agg(token order by seq) into held, tokens from sexton.running where seq = any (seqs);
            if held is not null then
                changed := changed || (sexton.settle(held, tokens, array_fill('canceled'::text, array[cardinality(held)]),
                    null, null, null, who, why)).canceled;
                perform sexton.signal('revoke');
            end if;
        end if;
        exit when not ('pending' = any (states) and exists (select from sexton.ready where seq = any (seqs))
                    or 'running' = any (states) and exists (select from sexton.running where seq = any (seqs)));
    end loop;
    return changed;
end $$;

create or replace function sexton.retry(seqs bigint[], states sexton.state[], who text, why text) returns bigint[] language plpgsql as $$
declare
    moment  timestamptz;
    changed bigint[];
begin
    perform from sexton.task where seq = any (seqs) order by seq for update;
    moment := clock_timestamp();
    with ended as (
        select t.kind, t.queue, e.*
        from sexton.task t, lateral (select * from sexton.event where seq = t.seq order by step desc limit 1) e
        where t.seq = any (seqs) and e.state in ('failed', 'canceled') and e.state = any (states)
    ), recorded as (
        insert into sexton.event (seq, at, run_at, step, attempt, failures, was, state, reason, crashes, unknown, actor, note)
        select seq, greatest(moment, at), greatest(moment, at), step + 1, attempt, 0, state, 'pending', 'retried', 0, unknown, who, why
        from ended
    ), tallied as (
        insert into sexton.tally (n, kind, queue, was, state, reason)
        select count(*), kind, queue, state, 'pending', 'retried' from ended group by kind, queue, state
    )
    select array_agg(seq) into changed from ended;
    perform sexton.requeue(changed);
    return changed;
end $$;

-- Applies an operator's action to the tasks that are in the state given, or in any, and returns their IDs.
create or replace function sexton.change(action text, ids text[], the_state text, who text, why text) returns text[] language plpgsql as $$
declare
    states  sexton.state[] := case when the_state = '' then enum_range(null::sexton.state) else array[the_state::sexton.state] end;
    seqs    bigint[];
    names   text[];
    changed bigint[];
begin
    select array_agg(seq order by seq), array_agg(id order by seq) into seqs, names
    from sexton.task where id = any (ids) and payload is not null;
    changed := case action
        when 'cancel' then sexton.cancel(seqs, states, nullif(who, ''), nullif(why, ''))
        when 'retry' then sexton.retry(seqs, states, nullif(who, ''), nullif(why, ''))
        when 'delete' then sexton.erase(seqs, array_remove(states, 'pending'), false)
    end;
    return array(select distinct names[width_bucket(seq, seqs)] from unnest(changed) seq);
end $$;
