use std::fs::File;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, UInt32Type};
use arrow_array::{RecordBatch, StringArray};
use arrow_ipc::reader::FileReader;
use foresight_analysis::diagnose::events::{Builder, Event, Kind, Shape};
use foresight_analysis::diagnose::export::write_arrow;

use super::*;

fn open(path: &Path) -> Vec<RecordBatch> {
    let reader = FileReader::try_new(File::open(path).unwrap(), None).unwrap();
    assert_eq!(reader.schema().metadata()["foresight_events"], "1");
    reader.map(Result::unwrap).collect()
}

fn exported(builder: Builder) -> Vec<RecordBatch> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("events.arrow");
    write_arrow(&builder.finish().unwrap(), &path).unwrap();
    open(&path)
}

fn texts<'a>(batch: &'a RecordBatch, column: &str) -> Vec<Option<&'a str>> {
    let column = batch[column].as_dictionary::<Int32Type>();
    column
        .downcast_dict::<StringArray>()
        .unwrap()
        .into_iter()
        .collect()
}

#[test]
fn the_export_has_the_columns_and_values_of_version_1() {
    let mut builder = Builder::new();
    let (grid, block) = ([4, 2, 1], [256, 1, 1]);
    let gemm = builder.launch("gemm", Kind::Work, Shape { grid, block });
    let reduce = builder.collective("all-reduce", 0);
    builder.push(Event::new(9, reduce, -5, 3).on_stream(20));
    builder.push(Event::new(2, gemm, 1_682_725_898_236_567_123, 40).in_iteration(7));
    builder.set_host(9, "nid7");
    let batches = exported(builder);
    let batch = &batches[0];
    assert_eq!(texts(batch, "kernel"), [Some("gemm"), Some("all-reduce")]);
    assert_eq!(texts(batch, "kind"), [Some("work"), Some("collective")]);
    assert_eq!(texts(batch, "grid"), [Some("4,2,1"), None]);
    assert_eq!(texts(batch, "host"), [None, Some("nid7")]);
    assert!(
        batch["iteration"]
            .as_primitive::<UInt32Type>()
            .iter()
            .eq([Some(7), None])
    );

    let stored = &open(Path::new("tests/fixtures/events-v1.arrow"))[0];
    for field in stored.schema().fields() {
        assert_eq!(&batch[field.name()], &stored[field.name()]);
    }
}

#[test]
fn ranks_stay_with_their_rows_across_batches() {
    let mut builder = Builder::new();
    let operation = builder.operation("a", Kind::Work);
    for row in 0..300_000 {
        builder.push(Event::new(row / 1024 * 3, operation, row.into(), 1));
    }
    let batches = exported(builder);
    assert!(batches.len() > 1);
    let rows = batches.iter().flat_map(|batch| {
        let ranks = batch["rank"]
            .as_primitive::<UInt32Type>()
            .values()
            .iter()
            .copied();
        ranks.zip(
            batch["start_ns"]
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .copied(),
        )
    });
    assert!(rows.eq((0..300_000).map(|row| (row / 1024 * 3, row.into()))));
}
