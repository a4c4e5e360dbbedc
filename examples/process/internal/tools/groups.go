package tools

import (
	"cmp"
	"context"
)

type groupInput struct {
	Name     string
	Pipeline bool
}

type memberInput struct {
	GroupID string
	PID     int
}

func (t *Tools) addGroups() {
	groupID := text("The id that process_create_group returned.")

	add(t, "process_create_group", arranges, "Create a group of processes that end together, or a pipeline.", object(fields{
		"name":     text("A label."),
		"pipeline": flag("Feed each member's stdin with the stdout of the member added before it.", false),
	}, "name"), func(_ context.Context, owner string, in groupInput) (fields, error) {
		create := t.manager.NewGroup
		if in.Pipeline {
			// A pipeline would be a way around these.
			if !t.file.AllowStdinInput || t.file.BlockBinaryStdin {
				return nil, disabled("a pipeline", "allowStdinInput or blockBinaryStdin")
			}
			create = t.manager.NewPipeline
		}
		group, err := create(owner)
		if err != nil {
			return nil, err
		}
		return fields{"groupId": group.ID(), "name": in.Name}, nil
	})

	add(t, "process_add_to_group", runs, "Add a process to a group. In a pipeline, this connects it to the member before.",
		ofProcess(fields{"groupId": groupID}, "groupId"), func(_ context.Context, owner string, in memberInput) (fields, error) {
			group, groupErr := t.manager.Group(owner, in.GroupID)
			p, err := t.manager.Process(owner, in.PID)
			if err := cmp.Or(groupErr, err); err != nil {
				return nil, err
			}
			return fields{"groupId": in.GroupID, "pid": in.PID}, group.Add(p)
		})

	add(t, "process_terminate_group", ends, "End all members of a group at once, and delete it.",
		object(fields{"groupId": groupID}, "groupId"), func(ctx context.Context, owner string, in struct{ GroupID string }) (fields, error) {
			group, err := t.manager.Group(owner, in.GroupID)
			if err != nil {
				return nil, codedError{err, "GROUP_NOT_FOUND"}
			}
			stopped, err := group.Stop(ctx, defaultGrace)
			pids := []int{}
			for _, p := range stopped {
				pids = append(pids, p.Status().PID)
			}
			return fields{"groupId": in.GroupID, "terminatedPids": pids}, err
		})
}
