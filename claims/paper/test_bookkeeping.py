"""Table 1 and §3.3: whether the paper's run counts add up."""

from pinncheck.testing import above, at_most, check, claim, exactly, table, untestable


def size(name):
    (row,) = table("paper_table1", slice=name)
    return int(row.runs)


def seeds(name):
    return sum(int(row.seeds) for row in table(name))


def total(study):
    return sum(int(row.runs) for row in table("paper_table1", study=study))


@claim("paper.runs.independent", "Paper Table 1", "table")
def test_four_slices_partition_the_independent_study():
    """The independent study's four slices make up its 85 runs."""
    check("runs", total("independent"), exactly(85))


@claim("paper.runs.slice_sizes", "Paper Table 1", "table")
def test_slice_sizes_follow_from_the_designs():
    """Each slice has as many runs as its design. We take reaction to mirror Table 4."""
    designs = {
        "five_seed_convection_reaction": len(table("paper_table2")),
        "convection_alpha_sweep": seeds("paper_alpha_sweep"),
        "convection_tolerance_sweep": seeds("paper_table5"),
        "wave_mlp_precision": seeds("paper_wave_precision"),
        "model_protocol_comparison": 2 * seeds("paper_table4"),
    }
    for name, runs in designs.items():
        check(name.replace("_", " "), runs, exactly(size(name)))


@claim("paper.runs.local_overlap", "Paper Table 1", "table")
def test_local_slices_overlap():
    """The slices of the 144 local runs overlap."""
    check("sum of the slices", total("local"), above(144))


@claim("paper.runs.instrumented", "Paper Table 1, §3.5, §4.5", "table")
def test_instrumented_counts_are_consistent():
    """87 records are 59 + 28 by problem and 46 + 41 by logs; its failures fit in both parts."""
    records = size("instrumented_convection_reaction")
    check("59 convection and 28 reaction", 59 + 28, exactly(records))
    (logged,) = table("paper_table1_observability", signature="S1", population="records")
    check("with and without logs", int(logged.observable) + 41, exactly(records))
    for signature in ("S1", "S3b"):
        everything, failed = table("paper_table1_observability", signature=signature)
        seen, unseen = int(everything.observable), records - int(everything.observable)
        check(f"failures with {signature}", int(failed.observable), at_most(seen))
        check(
            f"failures without {signature}",
            int(failed.total) - int(failed.observable),
            at_most(unseen),
        )


@claim("paper.runs.hours", "Paper §3.3", "table")
def test_independent_study_took_55_7_hours():
    """The independent study took 55.7 run-hours."""
    untestable("no run's time was published, and a rerun would time other code and hardware")
