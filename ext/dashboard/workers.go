package dashboard

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/sexton/sexton"
)

type workerView struct {
	sexton.Worker
	Use      []queueUse
	Handlers []handlerUse
}

type queueUse struct {
	Name           string
	Running, Slots int
}

type handlerUse struct {
	Kind    string
	Running int
	Limits  []string
}

func (d *dashboard) workers(ctx context.Context, _ url.Values) (page, error) {
	status, err := d.s.Status(ctx)
	if err != nil {
		return page{}, err
	}
	var views []workerView
	for _, w := range status.Workers {
		inQueue, ofKind := map[string]int{}, map[string]int{}
		for _, load := range w.Load {
			inQueue[load.Queue] += cmp.Or(load.Batches, load.Running) // a batch takes one slot
			ofKind[load.Kind] += load.Running
		}
		v := workerView{Worker: w}
		for _, name := range slices.Sorted(maps.Keys(w.Queues)) {
			if w.Queues[name] > 0 {
				v.Use = append(v.Use, queueUse{name, inQueue[name], w.Queues[name]})
			}
		}
		for _, h := range w.Kinds {
			v.Handlers = append(v.Handlers, handlerUse{h.Kind, ofKind[h.Kind], limits(h)})
		}
		views = append(views, v)
	}
	return page{template: "workers", Title: "Workers", Section: "workers", Refresh: refreshEvery, Now: status.At, Data: struct {
		Live []workerView
		Lost []sexton.Worker
	}{views, status.Lost}}, nil
}
