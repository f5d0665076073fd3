$schema: https://json-schema.org/draft/2020-12/schema
description: Settings of the gwas-mcei workflow; docs/workflow.md explains each.
type: object
additionalProperties: false

$defs:
  switch: { enum: [true, false, "true", "false"] }
  text: { type: [string, number], minLength: 1 }
  texts:
    type: [string, number, array]
    minLength: 1
    minItems: 1
    uniqueItems: true
    items: { $ref: "#/$defs/text" }

properties:
  pheno: { $ref: "#/$defs/text" }
  pheno_name: { $ref: "#/$defs/texts" }
  covar: { $ref: "#/$defs/text" }
  time: { $ref: "#/$defs/texts" }
  event: { $ref: "#/$defs/texts" }
  entry: { $ref: "#/$defs/texts" }
  interaction: { $ref: "#/$defs/text" }
  coding: { enum: [additive, dominant, recessive, genotypic] }
  repeated: { $ref: "#/$defs/switch", default: false }
  cis_window: { type: integer, minimum: 0 }
  labels: { $ref: "#/$defs/text" }
  label_name: { $ref: "#/$defs/text" }

  anno_file: { $ref: "#/$defs/text" }
  set_list: { $ref: "#/$defs/text" }
  mask_def: { $ref: "#/$defs/text" }
  group_file: { $ref: "#/$defs/text" }
  genes: { $ref: "#/$defs/text" }

  methods:
    type: array
    minItems: 1
    uniqueItems: true
    items: { enum: [mcei, lmm, pca, linear] }
    default: [mcei, lmm]
  gemma: { $ref: "#/$defs/switch", default: false }
  signals: { $ref: "#/$defs/switch", default: false }
  predict: { $ref: "#/$defs/switch", default: false }
  cross_validate: { type: integer, minimum: 2, maximum: 100 }

  chromosomes: { $ref: "#/$defs/texts" }

  convert_options: { type: string, default: "" }
  fit_options: { type: string, default: "" }
  trait_options: { type: string, default: "" }
  test_options: { type: string, default: "" }
  set_options: { type: string, default: "" }
  signal_options: { type: string, default: "" }
  predict_options: { type: string, default: "" }
  report_options: { type: string, default: "" }

  # YAML reads 5e-8 as text.
  threshold: { type: [number, string], exclusiveMinimum: 0, exclusiveMaximum: 1, pattern: '^([0-9.]+[eE]-[0-9]+|bonferroni|effective|fdr)$', default: 5.0e-8 }
  seed: { type: integer, minimum: 0, default: 0 }
  threads: { type: integer, minimum: 1, default: 8 }
  mem_mb: { type: integer, minimum: 1000, default: 4000 }
  conda_env: { type: string }
