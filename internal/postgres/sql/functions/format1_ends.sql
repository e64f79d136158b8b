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
