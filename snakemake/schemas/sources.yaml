$schema: https://json-schema.org/draft/2020-12/schema
description: The settings that name genotypes. Their keys are the flags of the format registry, alone or after test_ or predict_.
type: object
additionalProperties: { $ref: "config.yaml#/$defs/texts" }
