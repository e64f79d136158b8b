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
