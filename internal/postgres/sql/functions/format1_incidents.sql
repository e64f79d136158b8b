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
