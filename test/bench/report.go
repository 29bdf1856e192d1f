package main

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

type report struct {
	setting string
	ordered []*result
	results map[string]*result
}

func (rep *report) add(r *result) {
	rep.ordered, rep.results[r.name] = append(rep.ordered, r), r
}

func printTable(out io.Writer, table [][]string) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, cells := range table {
		fmt.Fprintln(w, "  "+strings.Join(cells, "\t"))
	}
	w.Flush()
}

func (r *result) print(out io.Writer) {
	fmt.Fprintf(out, "\n%s: %s\n", r.name, r.title)
	table := [][]string{{"", r.figure.String(), "added", "requests a second", "in kernel", "memory"}}
	for _, g := range r.gateways {
		s := r.series[g]
		if s == nil {
			continue
		}
		cells := []string{g.title(), r.total(g).String(), "", r.estimate(g, requestRate.of).String(), "", ""}
		if g != direct && r.figure.isCost() {
			cells[2] = r.added(g).String()
		}
		if g == shunt {
			cells[4] = r.kernelShare()
		}
		if s.memory > 0 {
			cells[5] = fmt.Sprintf("%.0f MB", float64(s.memory)/1e6)
		}
		table = append(table, cells)
	}
	printTable(out, table)
	for _, fault := range r.faults() {
		fmt.Fprintln(out, "  FAILED:", fault)
	}
}

func (r *result) kernelShare() string {
	if r.samples(shunt) == nil {
		return "–"
	}
	return fmt.Sprintf("%.1f%%", 100*r.series[shunt].kernel)
}

func (rep *report) verdicts() [][]string {
	table := [][]string{{"Work", "Target", "Measured", "Verdict"}}
	for _, r := range rep.ordered {
		for _, t := range r.targets {
			measured, v := t.judge(r, rep.results)
			if s := r.series[shunt]; v == unmeasured && s != nil && s.fault != nil {
				measured, v = "a round failed", missed
			}
			table = append(table, []string{r.title, t.want, measured, string(v)})
		}
	}
	return table
}

func (rep *report) printVerdicts(out io.Writer) {
	fmt.Fprintln(out)
	printTable(out, rep.verdicts())
}

func (rep *report) markdown() []byte {
	figures := [][]string{{"Row", "Work", "Figure"}}
	for _, g := range allGateways {
		figures[0] = append(figures[0], g.title())
	}
	figures[0] = append(figures[0], "In kernel")
	for _, r := range rep.ordered {
		cells := []string{"`" + r.name + "`", r.title, r.figure.String()}
		for _, g := range allGateways {
			cell := r.shown(g)
			if r.figure.isCost() && g != direct && cell.value >= 0 {
				cells = append(cells, "+"+cell.String())
			} else {
				cells = append(cells, cell.String())
			}
		}
		figures = append(figures, append(cells, r.kernelShare()))
	}

	var out bytes.Buffer
	fmt.Fprintf(&out, "`make bench` on %s\n\nCPU is the whole machine's. A figure with a sign is what a gateway adds to a direct connection.\n", rep.setting)
	for _, table := range [][][]string{figures, rep.verdicts()} {
		fmt.Fprintf(&out, "\n| %s |\n|%s\n", strings.Join(table[0], " | "), strings.Repeat("---|", len(table[0])))
		for _, cells := range table[1:] {
			fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | "))
		}
	}
	return out.Bytes()
}
