-- The triggers that keep a task from being pending and running at once.

-- Checks new ready rows, counts those of new tasks, and hints at their lanes. New tasks lie beyond
-- every row of running and event, so two probes of their range clear a whole batch.
create or replace function sexton.ready_added() returns trigger language plpgsql as $$
declare
    lane    record;
    ignored text;
begin
    for lane in
        select g.*, exists (select from sexton.running where seq between low and high)
                 or exists (select from sexton.event where seq between low and high) as overlaps
        from (select kind, queue, rank, min(due) as due, min(seq) as low, max(seq) as high, count(*) filter (where step = 1) as fresh
              from added group by 1, 2, 3) g
    loop
        if lane.fresh > 0 then
            insert into sexton.tally (n, kind, queue, was, state, reason) values (lane.fresh, lane.kind, lane.queue, '', 'pending', 'enqueued');
        end if;
        if lane.overlaps then
            perform from added a
            left join lateral (select step, state from sexton.event where seq = a.seq order by step desc limit 1) e on true
            where (a.kind, a.queue, a.rank) = (lane.kind, lane.queue, lane.rank)
              and (a.step <> coalesce(e.step, 0) + 1 or e.state <> 'pending'
                   or (select true from sexton.running where seq = a.seq));
            if found then
                raise 'a task that is running or has ended cannot be pending too' using errcode = 'check_violation';
            end if;
        end if;
        ignored := sexton.hint(lane.kind, lane.queue, lane.rank, lane.due);
    end loop;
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
