-- Its value means nothing, so anyone may set it: see await_standby.
create sequence sexton.standby_mark;
grant update on sequence sexton.standby_mark to public;
