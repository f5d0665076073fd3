#!/bin/sh
# Remakes the files here with PLINK 1.9, PLINK 2, GEMMA and BOLT-LMM: 400 simulated samples, of whose variants 12 are kept.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

printf '4 qtl 0.2 0.8 0.1 0\n1996 null 0.1 0.9 0 0\n' > effects.txt
plink1.9 --simulate-qt effects.txt acgt --simulate-n 400 --seed 1 --make-bed --out c
awk -v OFS='\t' '{ print 1 + NR % 4, $2, 0, 10000 * NR, $5, $6 }' c.bim > moved.bim
plink1.9 --bed c.bed --bim moved.bim --fam c.fam --keep-allele-order --make-bed --out sorted
# Half the variants get their major allele first, so that tools differ in the allele that they count.
awk 'NR % 2 { print $2, $6 }' sorted.bim > swap.txt
plink1.9 --bfile sorted --keep-allele-order --a1-allele swap.txt --make-bed --out c
awk 'BEGIN { print "FID IID y case" } { print $1, $2, $6, 1 + ($6 > 0) }' c.fam > pheno.txt
awk 'BEGIN { print "FID IID batch" } { print $1, $2, NR % 3 }' c.fam > covar.txt

gemma -bfile c -gk 2 -o kinship
gemma -bfile c -k output/kinship.sXX.txt -lmm 4 -o gemma
bolt --bfile c --phenoFile pheno.txt --phenoCol y --lmmInfOnly --statsFile bolt.stats
plink2 --bfile c --pheno pheno.txt --covar covar.txt --glm --out plink2
plink1.9 --bfile c --allow-no-sex --assoc --linear --out plink1
plink1.9 --bfile c --allow-no-sex --pheno pheno.txt --pheno-name case --assoc --out plink1

for file in output/gemma.assoc.txt bolt.stats plink2.y.glm.linear plink2.case.glm.logistic.hybrid plink1.*assoc*; do
    awk 'NR == 1 || /(^|[\t ])(qtl_[0-3]|null_[0-7])[\t ]/' "$file" > "$here/$(basename "$file")"
done
