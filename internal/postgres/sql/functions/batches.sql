-- Claiming tasks in batches. It runs under the kind's gate, so two claims never split what could be one batch.

-- Gathers batches around picked rows, and returns the members of those that may start. A group is the tasks of one line and
-- key, and gets at most as many batches as it has picked rows. A batch's leader is its lowest seq.
--
-- The members of a batch that is neither full nor overdue are put off until their wait ends, so that claims do not meet
-- them again and again. due_since shows that they are due all the same, and each task that joins the group counts them anew.
create or replace function sexton.gather_batches(w sexton.want, picked tid[], moment timestamptz) returns sexton.batch_member[] language plpgsql as $$
declare
    wait    constant interval := sexton.micros(coalesce(w.batch_wait, 0));
    members sexton.batch_member[];
begin
    with groups as materialized (
        select queue, key, min(due) as first_due, key is not null and w.key_limit is not distinct from 1 as in_order,
            w.batch_size * least(count(*), case when key is not null then w.key_limit end) as most
        from sexton.ready where ctid = any (picked) group by queue, key
    ), candidates as materialized (
        select g.queue, g.key, g.in_order, m.row_id, m.seq, m.since, m.fits
        from groups g, lateral (
            select * from (
                (select ctid as row_id, seq, coalesce(due_since, due) as since, true as fits from sexton.ready
                 where g.key is null and kind = w.kind and queue = g.queue and rank = w.rank and due between g.first_due and moment
                   and key is null
                 order by due, seq limit g.most)
                union all
                (select ctid, seq, due_since, true from sexton.ready
                 where g.key is null and kind = w.kind and queue = g.queue and rank = w.rank and due > moment and due <= moment + wait
                   and key is null and due_since is not null
                 order by due, seq limit g.most)
                union all
                -- In a key that runs in order, a task that does not fit is a candidate too, since it holds back those behind it.
                select k.* from (values (false), (true)) p(parked), lateral (
                    select ctid, seq, coalesce(due_since, due, '-infinity'), f.fits from sexton.ready r, lateral (
                        select r.queue = g.queue and r.rank = w.rank and (r.parked or r.due_since is not null or r.due <= moment)
                            and (not r.debounce or r.ctid = any (picked)) as fits) f
                    where kind = w.kind and key = g.key and r.parked between p.parked and p.parked and (f.fits or g.in_order)
                    order by r.parked, seq limit g.most) k
            ) m
            order by case when g.key is null then since end, seq limit g.most) m
    ), locked as materialized (
        select c.*, c.fits and (select true from sexton.ready where ctid = c.row_id and c.fits for update skip locked) is not null as usable
        from candidates c
    ), numbered as (
        select *, (row_number() over (partition by queue, key order by case when key is null then since end, seq) - 1) / w.batch_size as part
        from (select *, bool_and(usable) over (partition by queue, key order by seq) as unbroken from locked) l
        where usable and (unbroken or not in_order)
    ), judged as materialized (
        select row_id, seq, since, min(seq) over batch as leader, count(*) over batch = w.batch_size or min(since) over batch <= moment - wait as starts
        from numbered window batch as (partition by queue, key, part)
    ), put_off as (
        update sexton.ready set due_since = coalesce(due_since, due), due = coalesce(due_since, due) + wait
        where ctid = any (array(select row_id from judged where not starts)) and coalesce(due, 'infinity') <= moment
    )
    select array(
        select row(row_id, seq, leader, (select sexton.task_bytes(r) from sexton.ready r where ctid = m.row_id))::sexton.batch_member from (
            select row_id, seq, leader from judged where starts
            union all
            -- A picked task that its key's order keeps out stands alone, so that check_keys has it parked.
            (select ctid, seq, seq from sexton.ready where ctid = any (picked) and key is not null and w.key_limit = 1
             except select row_id, seq, seq from judged)) m)
    into members;
    return members;
end $$;

-- Returns the members of the batches that have these leaders, in the order of their seqs, with a new number for each batch.
-- It takes batches while bytes are left, and cuts one short only at 32 MiB. A leader is never cut off.
create or replace function sexton.fit_batches(members sexton.batch_member[], leaders tid[], budget bigint,
    out kept_leaders tid[], out kept tid[], out seqs bigint[], out batches bigint[], out bytes bigint
) language plpgsql as $$
begin
    with batch as materialized (
        select leader, nextval('sexton.claim_number') as number, row_ids, member_seqs, size from (
            select leader, array_agg(row_id order by seq) as row_ids, array_agg(seq order by seq) as member_seqs, sum(m.bytes) as size,
                sum(sum(m.bytes)) over (order by leader) - sum(m.bytes) as before
            from (
                select *, sum(m.bytes) over (partition by leader order by seq) - m.bytes as before
                from unnest(members) m) m
            where before < 32 << 20
            group by leader having bool_or(case when seq = leader then row_id = any (leaders) end)) b
        where before < budget
    )
    select array(select row_ids[1] from batch), array_agg(m.row_id), array_agg(m.seq order by m.seq), array_agg(number order by m.seq),
        (select sum(size) from batch)
    into kept_leaders, kept, seqs, batches, bytes
    from batch, unnest(row_ids, member_seqs) m(row_id, seq);
end $$;
