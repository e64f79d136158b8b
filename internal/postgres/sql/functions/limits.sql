-- The limits of a kind.

-- Returns to their lanes the tasks, of any kind, that a limit no longer holds back.
create or replace function sexton.unpark_all() returns void language plpgsql as $$
begin
    perform sexton.unpark(array(
        with recursive kinds(kind) as (
            select min(kind) from sexton.freed
            union all
            select (select min(f.kind) from sexton.freed f where f.kind > k.kind) from kinds k where k.kind is not null
        )
        select kind from kinds where kind is not null));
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
    return buckets >= most;
end $$;

-- Removes a key or a tenant from what claims keep, once its tasks are gone. The other is null.
create or replace function sexton.erase_claim_state(the_key text, the_tenant text) returns void language plpgsql as $$
begin
    perform sexton.unpark_all(); -- which uses up the notes in freed
    delete from sexton.tenant_bucket where tenant = the_tenant;
end $$;
