package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sexton/sexton"
)

// firstRelease is the commit that wrote format 1.
const firstRelease = "f56831598748821687aaf680397a68b0287794af"

// format1Tasks adds %[1]d tasks to a schema of format 1: four in five are done, and the rest are due tomorrow.
const format1Tasks = `
	insert into sexton.task (seq, created_at, run_at, max_attempts, max_crashes, priority, debounce, id, kind, queue, payload)
	select i, now(), now(), 25, 5, 0, false, lpad(i::text, 10, '0'), 'load', 'default', '0' from generate_series(1, %[1]d) i;
	insert into sexton.event (seq, at, started_at, step, attempt, failures, was, state, reason, crashes, unknown, worker)
	select i, now(), now(), 1, 1, 0, 'running', 'done', 'succeeded', 0, false, 'w' from generate_series(1, %[1]d) i where i %% 5 > 0;
	insert into sexton.ready (seq, due, step, rank, debounce, kind, queue)
	select i, now() + interval '1 day', 1, 0, false, 'load', 'default' from generate_series(5, %[1]d, 5) i;
	select setval('sexton.task_seq', %[1]d);`

// migration migrates a large database of format 1, while two processes of the first release work on it.
func migration(b *bench) {
	dir := must(os.MkdirTemp("", "sexton-bench-"))
	defer func() { check(os.RemoveAll(dir)) }()
	program := buildOldWorker(dir)
	b.each(func(t *trial) {
		st := t.sexton().store.(*sexton.PostgresStore)
		t.exec(`drop schema sexton cascade;` + st.Migrations()[0])
		t.exec(fmt.Sprintf(format1Tasks, b.size(5_000_000)))
		t.exec(`checkpoint`)
		t.exec(`create temporary table files as select relfilenode from pg_class`)

		workers := []oldWorker{startOldWorker(program, t.url), startOldWorker(program, t.url)}
		defer func() {
			for _, w := range workers {
				w.stop()
			}
		}()
		// during returns the longest pause between two starts in one process in milliseconds, and the number of errors.
		during := func(fn func()) (pause float64, errors int) {
			fn()
			time.Sleep(3 * time.Second)
			for _, w := range workers {
				var starts, micros, errs int
				must(fmt.Fprintln(w.input))
				must(fmt.Fscanln(w.output, &starts, &micros, &errs))
				expect("processes that started a task", min(starts, 1), 1)
				pause, errors = max(pause, float64(micros)/1000), errors+errs
			}
			return pause, errors
		}
		during(func() {}) // while they start
		usual, _ := during(func() {})
		stall, errors := during(func() {
			began := time.Now()
			check(st.Migrate(b.ctx))
			t.record("migration", time.Since(began).Seconds()*1000)
		})
		t.record("migration-stall", stall)
		t.record("migration-usual-pause", usual)
		t.record("migration-errors", float64(errors))
		expect("big tables and their indexes that were written anew", t.count(`
			select count(*) from pg_class where relfilenode not in (table files) and oid in (
				select unnest(array[indrelid, indexrelid]) from pg_index where indrelid = any ('{sexton.task, sexton.event, sexton.ready}'::regclass[]))`), 0)
	}, ours)
}

// buildOldWorker needs git, and to be run in the repository.
func buildOldWorker(dir string) (program string) {
	run := func(dir, name string, args ...string) string {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Stderr = dir, os.Stderr
		return strings.TrimSpace(string(must(cmd.Output())))
	}
	root := run(".", "git", "rev-parse", "--show-toplevel")
	archive, program := filepath.Join(dir, "release.tar"), filepath.Join(dir, "oldworker")
	run(root, "git", "archive", "-o", archive, firstRelease)
	run(dir, "tar", "-xf", archive)
	run(dir, "go", "build", "-buildvcs=false", "-o", program, filepath.Join(root, "internal/test/bench/testdata/oldworker/main.go"))
	return program
}

type oldWorker struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	output io.Reader
}

func startOldWorker(program, url string) oldWorker {
	cmd := exec.Command(program, url)
	cmd.Stderr = os.Stderr
	w := oldWorker{cmd, must(cmd.StdinPipe()), must(cmd.StdoutPipe())}
	check(cmd.Start())
	return w
}

func (w oldWorker) stop() {
	check(w.input.Close())
	check(w.cmd.Wait())
}
