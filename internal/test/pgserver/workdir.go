package pgserver

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
)

// account is a user for the servers to run as. Nil stands for the current one.
type account struct{ uid, gid int }

// serverAccount returns nil unless this is root, which Postgres and PgBouncer refuse to run as.
func serverAccount() (*account, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	u, err := user.Lookup("postgres")
	if err != nil {
		u, err = user.Lookup("nobody")
	}
	if err != nil {
		return nil, fmt.Errorf("root needs a postgres or nobody user to run servers as: %w", err)
	}
	var a account
	if a.uid, err = strconv.Atoi(u.Uid); err != nil {
		return nil, err
	}
	if a.gid, err = strconv.Atoi(u.Gid); err != nil {
		return nil, err
	}
	return &a, nil
}

// workDir is the temporary directory of one server, whose programs run in it as its owner.
type workDir struct {
	path    string
	owner   *account
	dismiss func()
}

func newWorkDir() (*workDir, error) {
	owner, err := serverAccount()
	if err != nil {
		return nil, err
	}
	path, err := os.MkdirTemp("", "sexton-pg-")
	if err != nil {
		return nil, err
	}
	d := &workDir{path: path, owner: owner, dismiss: func() {}}
	if err := d.prepare(); err != nil {
		d.remove()
		return nil, err
	}
	return d, nil
}

func (d *workDir) prepare() error {
	if d.owner != nil {
		if err := os.Chown(d.path, d.owner.uid, d.owner.gid); err != nil {
			return err
		}
	}
	// The second try is for files that the dying server was still writing.
	dismiss, err := afterDeath(`rm -rf "$1" || { sleep 5; rm -rf "$1"; }`, d.path)
	if err != nil {
		return err
	}
	d.dismiss = dismiss
	return nil
}

func (d *workDir) join(names ...string) string {
	return filepath.Join(d.path, filepath.Join(names...))
}

func (d *workDir) write(name, text string) error {
	if err := os.WriteFile(d.join(name), []byte(text), 0o600); err != nil || d.owner == nil {
		return err
	}
	return os.Chown(d.join(name), d.owner.uid, d.owner.gid)
}

func (d *workDir) remove() {
	_ = os.RemoveAll(d.path) // what stays behind is in the system's temporary directory
	d.dismiss()
}
