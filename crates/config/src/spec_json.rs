//! A `Spec` as JSON, for the code that walks all of its settings.

use serde_json::Value;
use volery_spec::Spec;

pub(crate) fn to_json(spec: &Spec) -> Value {
    serde_json::to_value(spec).expect("loading refuses the only thing that fails: non-UTF-8 paths")
}

/// Takes the manifests out of a `Spec`'s JSON, since no project file may hold them.
pub(crate) fn strip_manifests(json: &mut Value) {
    let packs = json.pointer_mut("/tools/toolpacks").and_then(Value::as_array_mut);
    for pack in packs.into_iter().flatten().filter_map(Value::as_object_mut) {
        pack.shift_remove("manifest");
    }
}
