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
